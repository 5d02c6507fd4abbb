import { expect, test } from 'vitest';
import { decideHost, pathName } from '../../src/host/decide.js';
import { at } from '../support/world.js';

const [CLUSTER, NODE, OLD] = ['169.254.10.11', '169.254.10.10', '169.254.20.10'];
const [SERVICE, POD, FIRST, SECOND] = ['10.96.0.53', '10.244.1.2', '192.0.2.53', '192.0.2.54'];
const rule = (listener, fallbacks, more) => ({ listener: at(listener)[0], fallbacks: fallbacks.flatMap(at), ...more });
const cluster = rule(CLUSTER, [SERVICE, POD]);
const node = rule(NODE, [FIRST, SECOND], { differentViews: true });

/** A rule is shown as its listener and fallbacks. A fallback that the kernel tries last is in brackets. */
function decide({ answered = {}, neverAnswered = [], ...facts }) {
  const named = (path) => pathName(...path.split('>').flatMap(at));
  const paths = Object.entries(answered).map(([path, result]) => [named(path), result]);
  const { rules, leased } = decideHost({
    planned: [cluster, node],
    installed: [cluster, node],
    mode: 'serve',
    ipvs: [],
    selfTests: { answered: new Map(paths), neverAnswered: neverAnswered.map(named) },
    ...facts,
  });
  const show = ({ listener, fallbacks, demoted = [] }) =>
    [listener, ...fallbacks].map(({ address }) => (demoted.includes(address) ? `(${address})` : address)).join(' ');
  return { rules: rules.map(show), leased: leased.map(({ address }) => address) };
}

const [CLUSTER_RULE, NODE_RULE] = [`${CLUSTER} ${SERVICE} ${POD}`, `${NODE} ${FIRST} ${SECOND}`];
const BOTH = { rules: [CLUSTER_RULE, NODE_RULE], leased: [CLUSTER, NODE] };

test.each([
  ['a serving agent takes every listener', {}, BOTH],
  ['it does so even if every fallback works', { answered: { [`${CLUSTER}>${SERVICE}`]: true } }, BOTH],
  ['it drops a listener that is no longer planned', { installed: [rule(OLD, [SERVICE])] }, BOTH],
  ['a relay takes the listeners whose paths are untested', { mode: 'relay' }, BOTH],
  [
    'a relay gives up a listener once any of its fallbacks answers',
    { mode: 'relay', answered: { [`${CLUSTER}>${SERVICE}`]: false, [`${CLUSTER}>${POD}`]: true } },
    { ...BOTH, leased: [NODE] },
  ],
  [
    'a relay keeps a listener whose rules are not in place',
    { mode: 'relay', installed: [], answered: { [`${CLUSTER}>${POD}`]: true } },
    BOTH,
  ],
  ['an address that IPVS holds gets no rule and no lease', { ipvs: [CLUSTER] }, { rules: [NODE_RULE], leased: [NODE] }],
  [
    'a member that has never answered goes last',
    { neverAnswered: [`${CLUSTER}>${SERVICE}`] },
    { ...BOTH, rules: [`${CLUSTER} (${SERVICE}) ${POD}`, NODE_RULE] },
  ],
  ['a member that has stopped answering keeps its place', { answered: { [`${CLUSTER}>${SERVICE}`]: false } }, BOTH],
  [
    'members keep their order if none has answered',
    { neverAnswered: [`${CLUSTER}>${SERVICE}`, `${CLUSTER}>${POD}`] },
    BOTH,
  ],
  ["one listener's path says nothing about another's", { neverAnswered: [`${OLD}>${SERVICE}`] }, BOTH],
  ["the node's name servers always keep their order", { neverAnswered: [`${NODE}>${FIRST}`] }, BOTH],
  [
    "without a configuration, an earlier agent's listeners stay",
    { mode: 'unconfigured', installed: [rule(OLD, [POD]), rule(CLUSTER, [POD])] },
    { ...BOTH, rules: [...BOTH.rules, `${OLD} ${POD}`] },
  ],
  [
    'without a configuration, a listener with no fallback keeps the one that it had',
    { mode: 'unconfigured', planned: [rule(CLUSTER, [])], installed: [cluster] },
    { rules: [CLUSTER_RULE], leased: [CLUSTER] },
  ],
])('%s', (_, facts, expected) => {
  expect(decide(facts)).toEqual(expected);
});
