import type { Clock } from '../../base/clock.js';
import { shortHash } from '../../base/digest.js';
import { listSome } from '../../base/text.js';
import type { Seen } from '../../config/files.js';
import type { NodeEvent } from '../../history/entries.js';

/** The state of the node that events are made from. */
export interface NodeState {
  readonly hash: string;
  readonly judged: Seen;
  readonly rejection: string | undefined;
  readonly downUpstreams: readonly string[];
  readonly podsBlocked: boolean;
}

type Condition = Pick<NodeEvent, 'kind' | 'detail'>;

const MAX_DETAIL_LENGTH = 300;
const MAX_FILES_NAMED = 3;

function conditionsOf({ rejection, downUpstreams, podsBlocked }: NodeState): Map<string, Condition> {
  const conditions = downUpstreams.map((detail): Condition => ({ kind: 'upstream-down', detail }));
  if (rejection !== undefined)
    conditions.push({ kind: 'refused', detail: rejection.split('\n')[0].slice(0, MAX_DETAIL_LENGTH) });
  if (podsBlocked) conditions.push({ kind: 'pods-blocked', detail: 'a firewall or a route' });
  return new Map(conditions.map((condition) => [`${condition.kind} ${condition.detail}`, condition]));
}

/** Turns successive states of the node into events: a period for each fault, and a moment for each new configuration. */
export class NodeEvents {
  /** The digest of each file that serves. It is saved, so that an edit that comes with a restart is seen too. */
  digests: Readonly<Record<string, string | undefined>> | undefined;
  private readonly open = new Map<string, NodeEvent>();
  private served: Seen | undefined;

  constructor(
    private readonly note: (event: NodeEvent) => void,
    private readonly clock: Clock,
  ) {}

  look(state: NodeState): void {
    const now = this.clock.wallNow();
    const conditions = conditionsOf(state);
    for (const [key, event] of this.open)
      if (!conditions.has(key) && this.open.delete(key)) this.note({ ...event, until: now });
    for (const [key, condition] of conditions) {
      if (this.open.has(key)) continue;
      const event = { ...condition, from: now };
      this.open.set(key, event);
      this.note(event);
    }
    if (state.rejection === undefined && state.judged !== this.served) this.compareFiles(state, now);
  }

  private compareFiles({ judged, hash }: NodeState, now: number): void {
    const before = this.digests;
    const after = Object.fromEntries(judged.files.map(({ path, digest }) => [path, digest]));
    this.served = judged;
    this.digests = after;
    if (!before) return;
    const changed = Object.keys({ ...before, ...after }).filter((path) => before[path] !== after[path]);
    const detail = `${listSome(changed, MAX_FILES_NAMED)}; the hash is now ${shortHash(hash)}`;
    if (changed.length > 0) this.note({ kind: 'configuration', detail, from: now, until: now });
  }
}
