import type { ListenerRole } from '../config/model.js';
import type { Recorder } from '../history/recorder.js';
import type { PodNames } from '../pods/pod-names.js';
import type { QueryHooks } from '../server/router.js';
import type { CacheStore } from '../stages/cache/store.js';
import type { Filters } from '../stages/filter/filter.js';
import type { Activity } from '../telemetry/activity.js';
import type { NamespaceMetrics } from '../telemetry/namespace-metrics.js';
import type { SentReply } from '../telemetry/observer.js';
import type { Tail } from '../telemetry/tail.js';
import type { Answer } from '../wire/answer.js';
import { type Name, zoneBytes } from '../wire/name.js';
import { Rcode } from '../wire/protocol.js';
import type { Pod, Query } from '../wire/query.js';

interface Parts {
  readonly store: CacheStore;
  readonly pods: PodNames | undefined;
  readonly activity: Activity;
  readonly tail: Tail;
  readonly namespaces: NamespaceMetrics | undefined;
  readonly recorder: Recorder | undefined;
}

/** Takes each of a listener's queries to the parts that serve the whole process, whatever the query's zone. */
export class ListenerHooks implements QueryHooks {
  private readonly clusterDomain: Uint8Array;

  constructor(
    private readonly parts: Parts,
    private readonly role: ListenerRole,
    clusterDomain: Name,
    private readonly filters: Filters | undefined,
  ) {
    this.clusterDomain = zoneBytes(clusterDomain);
  }

  podOf({ client, receivedAt }: Query): Pod | undefined {
    return this.parts.pods?.at(client.address, receivedAt);
  }

  prefetch(queries: readonly Query[]): void {
    this.parts.store.prefetch(queries);
    this.filters?.prefetch(queries);
    this.parts.recorder?.audit?.prefetch(queries);
  }

  /** The observers are called one by one, because V8 stops inlining a list of more than four kinds. */
  observe(query: Query, answer: Answer, reply: SentReply): void {
    const { activity, tail, namespaces, recorder } = this.parts;
    activity.observe(query, answer, reply);
    tail.observe(query, answer, reply);
    namespaces?.observe(query, answer);
    // A faulty message is no lookup.
    if (!recorder || query.fault !== Rcode.NOERROR) return;
    recorder.trouble.count(query, answer, reply, this.role);
    if (recorder.audit && !query.isInZone(this.clusterDomain)) recorder.audit.count(query, answer, reply);
  }
}
