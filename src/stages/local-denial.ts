import { memoizeWeakly } from '../base/memoize.js';
import { clusterSoa } from '../cluster/soa.js';
import { prerequisitesOf, recentSubjectOf } from '../cluster/subjects.js';
import type { ClusterDns } from '../destinations/destinations.js';
import { type Subscription, subscriptions } from '../push/subscription.js';
import type { Metrics } from '../telemetry/metrics.js';
import { Answer } from '../wire/answer.js';
import { bytes16 } from '../wire/bytes.js';
import { encodeRecord } from '../wire/encode.js';
import { isWithin, overlaps, overlapsAny } from '../wire/name.js';
import { Flag, Rcode } from '../wire/protocol.js';
import type { ResolverState } from '../wire/push.js';
import type { Stamp } from '../wire/stamps.js';
import type { StageDescriptor } from './descriptor.js';
import type { Stage } from './stage.js';

/** A denial has one question, and one record as its authority. */
const DENIAL_HEADER = [0, Flag.AA | Rcode.NXDOMAIN, 1, 0, 1, 0].map(bytes16).join('');

/** Answers NXDOMAIN for cluster names whose namespace or Service does not exist, which is most of a search list. */
function localDenialStage(subscription: Subscription, metrics: Metrics): Stage {
  const denials = metrics.counter('neardns_local_denials_total', 'Cluster names denied without asking cluster DNS.');
  const { domain } = subscription;

  /** What shows that the name cannot exist; undefined if it may. */
  const disproof = (name: string): Stamp[] | undefined => {
    const prerequisites = prerequisitesOf(name, domain);
    if (prerequisites === 'never') return [];
    for (const key of prerequisites) {
      const subject = recentSubjectOf(key);
      if (subscription.digestOf(subject) === 0) return [{ subject, digest: 0 }];
    }
    return undefined;
  };

  // Writing the SOA for each denial took 5% of the agent's CPU for a new outside name.
  const soaOf = memoizeWeakly(({ ttl, serial }: ResolverState) => encodeRecord(clusterSoa(domain, ttl, serial)));

  return (next) => (query) => {
    const { resolverState } = subscription;
    const stamps = subscription.mayDeny && isWithin(query.name, domain) ? disproof(query.name) : undefined;
    if (!stamps || !resolverState) return next(query);
    denials.value++;
    const answer = new Answer(DENIAL_HEADER + query.questionBytes + soaOf(resolverState), 'push');
    answer.stamps = stamps;
    return answer;
  };
}

export const localDenial: StageDescriptor<ClusterDns> = {
  name: 'push',
  /** An agent may deny a name itself only where it would have taken cluster DNS's word for it. */
  plan(zone, { clusterDns, goesToClusterDns }) {
    if (!clusterDns) return [];
    const { domain } = clusterDns;
    const forward = zone.forwards.find(({ from }) => overlaps(from, domain));
    if (!forward || !overlaps(zone.name, domain) || !isWithin(domain, forward.from)) return [];
    const isFinal = forward.next.length === 0 && !overlapsAny(domain, forward.except);
    return isFinal && goesToClusterDns(forward) ? [clusterDns] : [];
  },
  mayAnswerIn: () => false,
  build: async (clusterDns, { tx }) => localDenialStage(await tx.use(subscriptions, clusterDns), tx.metrics),
};
