import { networkMatcher } from '../base/address.js';
import { type RecordSourceSpec, recordSources } from '../cluster/open.js';
import type { AclPolicy, AclRule } from '../config/model.js';
import { type Answer, failure } from '../wire/answer.js';
import { bytes16 } from '../wire/bytes.js';
import { longestZone, overlapsAny } from '../wire/name.js';
import { Rcode } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import type { BuildContext, StageDescriptor } from './descriptor.js';
import type { Stage } from './stage.js';

interface AclSpec {
  readonly rules: readonly AclRule[];
  /** Only rules that exempt agents need to know the Pods. */
  readonly pods?: RecordSourceSpec;
}

/** What each action but `allow` answers. The codes are the extended errors "Blocked" and "Filtered" (RFC 8914). */
const OUTCOMES = {
  block: { counted: 'blocked', rcode: Rcode.REFUSED, source: 'acl', code: 15 },
  filter: { counted: 'filtered', rcode: Rcode.NOERROR, source: 'acl', code: 17 },
  drop: { counted: 'dropped', rcode: Rcode.REFUSED, source: 'silence', code: 15 },
} as const;

function matcherOf({ types: listed, networks }: AclPolicy): (query: Query) => boolean {
  const isSource = networkMatcher(networks);
  return ({ type, client }) =>
    (listed.length === 0 || listed.includes(type)) &&
    (networks.length === 0 || isSource(client.address.replace(/%.*/, '')));
}

async function aclStage({ rules, pods }: AclSpec, { tx, server }: BuildContext): Promise<Stage> {
  const { metrics } = tx;
  const source = pods && (await tx.use(recordSources, pods));
  const allowed = metrics.counter('coredns_acl_allowed_requests_total', 'Queries that acl let pass.', {
    server,
    view: '',
  });
  const refuserOf = (action: keyof typeof OUTCOMES, zone: string): (() => Answer) => {
    const { counted, rcode, source, code } = OUTCOMES[action];
    const labels = { server, zone, view: '' };
    const counter = metrics.counter(`coredns_acl_${counted}_requests_total`, `Queries that acl ${counted}.`, labels);
    return () => {
      counter.value++;
      return Object.assign(failure(rcode, source), { extendedError: bytes16(code) });
    };
  };
  const policies = rules.flatMap(({ zones, policies: written, exemptsAgents }) =>
    written.map(({ action }, index) => ({
      zones,
      exemptsAgents,
      matches: matcherOf(written[index]),
      refusers: new Map(action === 'allow' ? [] : zones.map((zone) => [zone, refuserOf(action, zone)])),
    })),
  );

  // Only an agent asks for stamps. A pod could imitate that, so a pod's address is never exempt.
  const isAgent = ({ wantsStamps, client }: Query): boolean =>
    wantsStamps && !source?.store.holdersOf(client.address).some((holder) => holder.kind === 'Pod' && !holder.onHost);

  return (next) => (query) => {
    for (const { zones, matches, refusers, exemptsAgents } of policies) {
      if (exemptsAgents && isAgent(query)) continue;
      // The name is tested last, because a hit does not otherwise need it as text.
      const zone = matches(query) && longestZone(query.name, zones);
      if (!zone) continue;
      const refuse = refusers.get(zone);
      if (refuse) return refuse();
      break;
    }
    allowed.value++;
    return next(query);
  };
}

/** Allows, refuses, empties or drops queries by their zone, type and source. The first policy that matches decides. */
export const acl: StageDescriptor<AclSpec> = {
  name: 'acl',
  plan: ({ acl: rules }, { pods }) =>
    rules ? [{ rules, ...(rules.some(({ exemptsAgents }) => exemptsAgents) && { pods }) }] : [],
  mayAnswerIn: ({ rules }, domain) =>
    rules.some(
      ({ zones, policies }) => overlapsAny(domain, zones) && policies.some(({ action }) => action === 'filter'),
    ),
  build: aclStage,
};
