import { networkMatcher } from '../base/address.js';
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

function aclStage({ rules }: AclSpec, { tx: { metrics }, server }: BuildContext): Stage {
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
  const policies = rules.flatMap(({ zones, policies: written }) =>
    written.map(({ action }, index) => ({
      zones,
      matches: matcherOf(written[index]),
      refusers: new Map(action === 'allow' ? [] : zones.map((zone) => [zone, refuserOf(action, zone)])),
    })),
  );

  return (next) => (query) => {
    for (const { zones, matches, refusers } of policies) {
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
  plan: (zone) => (zone.acl ? [{ rules: zone.acl }] : []),
  mayAnswerIn: ({ rules }, domain) =>
    rules.some(
      ({ zones, policies }) => overlapsAny(domain, zones) && policies.some(({ action }) => action === 'filter'),
    ),
  build: aclStage,
};
