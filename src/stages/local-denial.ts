import type { Subscription } from '../cluster/push/subscription.js';
import { clusterSoa } from '../cluster/soa.js';
import { prerequisitesOf, subjectOf } from '../cluster/subjects.js';
import type { Metrics } from '../telemetry/metrics.js';
import { makeAnswer } from '../wire/answer.js';
import { isWithin } from '../wire/name.js';
import { Flag, Rcode } from '../wire/protocol.js';
import type { Stamp } from '../wire/stamps.js';
import { spelledQuestion } from './alias.js';
import type { Stage } from './stage.js';

/** Answers NXDOMAIN for cluster names whose namespace or Service does not exist, which is most of a search list. */
export function localDenialStage(subscription: Subscription, metrics: Metrics): Stage {
  const denials = metrics.counter('neardns_local_denials_total', 'Cluster names denied without asking cluster DNS.');
  const { domain } = subscription;

  /** What shows that the name cannot exist; undefined if it may. */
  const disproof = (name: string): Stamp[] | undefined => {
    const prerequisites = prerequisitesOf(name, domain);
    if (prerequisites === 'never') return [];
    for (const key of prerequisites) {
      const subject = subjectOf(key);
      if (subscription.digestOf(subject) === 0) return [{ subject, digest: 0 }];
    }
    return undefined;
  };

  return (next) => (query) => {
    const { standing } = subscription;
    const stamps = subscription.mayDeny && isWithin(query.name, domain) ? disproof(query.name) : undefined;
    if (!stamps || !standing) return next(query);
    denials.value++;
    const authority = [clusterSoa(domain, standing.ttl, standing.serial)];
    const answer = makeAnswer(spelledQuestion(query), Flag.AA | Rcode.NXDOMAIN, { authority }, 'push');
    answer.stamps = stamps;
    return answer;
  };
}
