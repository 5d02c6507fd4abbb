import { existsSync } from 'node:fs';
import { UsageError } from '../../base/errors.js';
import { groupBy } from '../../base/lists.js';
import { describeSpan, plural } from '../../base/text.js';
import { type Explanation, explain } from '../../diagnose/explain/explain.js';
import { nodeSite, podSite } from '../../diagnose/explain/node-site.js';
import { type Site, thisMachine } from '../../diagnose/explain/site.js';
import type { Step } from '../../diagnose/explain/step.js';
import { Fleet } from '../../fleet/fleet.js';
import { type PodName, parsePodName } from '../../fleet/live-pod.js';
import { type FlagsOf, readValue, stateDir, typedIn } from '../flags.js';
import { askerOf, resultOf } from '../history-lines.js';
import { hang, table } from '../layout.js';
import { type Line, milliseconds, paint, printJson, printLines, section } from '../output.js';
import { reportLines } from '../report-lines.js';
import { isKubectlPlugin } from '../scope.js';
import { stateDirOf } from '../state-dir.js';
import * as read from '../values.js';

const MAX_ANSWERS_SHOWN = 6;
const MAX_FAILURES_SHOWN = 5;
const ORIGINS: Record<string, string> = { push: 'denied on the node', kubernetes: 'from the cluster records' };

function describeRoute({ cache, ageSeconds, via, source, verdicts }: Step): string {
  if (cache === undefined) return '';
  if (source === 'filter') return `blocked by the filter ${verdicts?.find(({ isEnforced }) => isEnforced)?.filter}`;
  if (cache === 'hit' || cache === 'stale')
    return cache === 'hit' ? `cache hit, ${ageSeconds}s old` : 'stale, from the cache';
  const origin = via ? `forwarded to ${via}` : (ORIGINS[source ?? ''] ?? `answered by ${source || 'the server'}`);
  return `${cache === 'miss' ? 'cache miss' : 'no cache'}, ${origin}`;
}

function describeCandidate(steps: readonly Step[], index: number): string[] {
  const [{ name, listener, role, zone, routedBy }] = steps;
  const place = role
    ? `${role} listener ${listener}, ${routedBy ? `routed by ${routedBy}` : `zone ${zone ?? 'none'}`}`
    : `asked ${listener}`;
  const rows = steps.map((step) => [
    step.type,
    step.result === 'ANSWER' ? 'NOERROR' : step.result,
    milliseconds(step.durationMs),
    describeRoute(step),
    step.error ?? '',
  ]);
  const answers = [...new Set(steps.flatMap((step) => step.answers))];
  const hidden = answers.length - MAX_ANSWERS_SHOWN;
  return [
    ...hang(`${index + 1}. `, `${paint('bold', name)}  ${paint('dim', `(${place})`)}`),
    ...table(rows, '   '),
    ...answers.slice(0, MAX_ANSWERS_SHOWN).map((record) => `   ${paint('green', record)}`),
    ...(hidden > 0 ? [`   and ${hidden} more`] : []),
  ];
}

function recentLines({ recentFailures }: Explanation): string[] {
  const rows = recentFailures
    .slice(0, MAX_FAILURES_SHOWN)
    .map((sum) => [
      `${describeSpan(Date.now() - sum.until)} ago`,
      `${plural(sum.count, 'query', 'queries')} ${sum.kind === 'would-block' ? 'would be blocked' : sum.kind}`,
      sum.name ?? '',
      askerOf(sum),
      resultOf(sum),
    ]);
  const hidden = recentFailures.length - rows.length;
  return [...table(rows, '  '), ...(hidden > 0 ? [`  and ${hidden} more, which "neardns history" shows`] : [])];
}

function describe(explanation: Explanation): Line[] {
  const { name, pod, node, resolver, ndots, candidates, steps, resolved, wastedQueries, cure } = explanation;
  const walk = groupBy(steps, (step) => step.name).flatMap(describeCandidate);
  const untried = candidates.map((candidate, index) => `${index + 1}. ${paint(undefined, candidate)}`);
  const verdict = resolved
    ? paint('green', `${name} resolves as ${steps.at(-1)?.name}`)
    : paint('red', `${name} does not resolve.`);
  const place = `${pod ? ` in ${pod}` : ''}${node ? ` on ${node}` : ''}`;
  const waste = `${wastedQueries} of ${plural(steps.length, 'query', 'queries')} wasted.`;
  return [
    paint(undefined, `Looking up ${name} as ${resolver} would${place}, with ndots:${ndots}`),
    '',
    ...(resolved === undefined ? untried : walk),
    '',
    ...reportLines(explanation),
    ...(resolved === undefined ? [] : [verdict, waste]),
    ...cure.flatMap((advice, index) => hang(index === 0 ? 'Cure: ' : '  or: ', paint(undefined, advice))),
    ...section('Recent failures of this name on the node', recentLines(explanation)),
  ];
}

/** `--pod` names a live pod unless there is such a file, or it is written like one. */
function livePodOf({ pod, namespace }: FlagsOf<'explain'>): PodName | undefined {
  return pod === undefined || existsSync(pod) || /\.(ya?ml|json)$/.test(pod) ? undefined : parsePodName(pod, namespace);
}

/** The plugin is for a cluster, so its lookup is made on any node. Without agents, the cluster's objects still explain much. */
async function anyNodeSite(flags: Omit<FlagsOf<'explain'>, 'node'>): Promise<Site | undefined> {
  const namesAgent = typedIn({ stateDir }, flags)('stateDir');
  if (!isKubectlPlugin() || namesAgent || (flags.server ?? flags.resolvConf) !== undefined) return undefined;
  const fleet = await Fleet.connect(flags).catch(() => undefined);
  const agents = await fleet?.agents().catch(() => []);
  const running = agents?.find(({ notRunning }) => !notRunning);
  return fleet && running && nodeSite(fleet, running.node);
}

async function siteFor(flags: FlagsOf<'explain'>, pod: PodName | undefined): Promise<Site> {
  const { node, ...access } = flags;
  if (pod && node) throw new UsageError("a live pod's lookup is made on its own node: leave out --node");
  if (pod) return podSite(await Fleet.connect(access), pod);
  if (node) return nodeSite(await Fleet.connect(access), node);
  const onAnyNode = await anyNodeSite(access);
  if (onAnyNode) return onAnyNode;
  if ((flags.agentNamespace ?? flags.requestTimeout) !== undefined)
    throw new UsageError(
      '--agent-namespace and --request-timeout are for a lookup on a node: add --pod NAMESPACE/NAME, or --node',
    );
  return thisMachine(stateDirOf(flags), flags);
}

export async function run(flags: FlagsOf<'explain'>, argument: string): Promise<number> {
  const pod = livePodOf(flags);
  if (flags.resolvConf !== undefined && (flags.pod ?? flags.namespace) !== undefined)
    throw new UsageError('--resolv-conf says who asks, and so do --pod and --namespace: give one');
  readValue(read.name, argument, 'NAME');
  const options = { ...flags, podFile: pod ? undefined : flags.pod };
  const explanation = await explain(argument.trim(), options, await siteFor(flags, pod));
  if (flags.json) printJson(explanation);
  else printLines(describe(explanation));
  const { resolved, passed, findings, node } = explanation;
  // A lookup that was asked for on a node, and could not be made there, is no success.
  const nothingWasChecked = resolved === undefined && (passed.length === 0 || (pod ?? node) !== undefined);
  return findings.length > 0 || nothingWasChecked ? 1 : 0;
}
