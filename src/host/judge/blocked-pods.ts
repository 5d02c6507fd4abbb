import { Backoff } from '../../base/backoff.js';
import type { Runtime } from '../../telemetry/runtime.js';
import type { Mark, Marks, Path } from '../table/marks.js';
import { SILENT_MS } from '../table/rules/state.js';
import type { PacketCounts } from '../table/table.js';

interface Verdict {
  readonly path: Path;
  /** How often the path has failed in a row. */
  readonly strikes: number;
  /** The client is diverted until then, and its next query tries the agent again. */
  readonly until: number;
  /** kube-proxy may change its rules every second, so retries after a change have a back-off of their own. */
  readonly afterChange: { isPending: boolean; allowedAt: number; readonly pauses: Backoff };
}

/** Each new attempt to reach the agent costs a blocked pod a retry, so the pauses between them grow to this. */
const MAX_PAUSE_MS = 300_000;
const PAUSE_FACTOR = 3;
/** A mark is ended by giving it the shortest time that every kernel can count. */
const ENDING_MS = 10;
const MAX_VERDICTS = 4096;
/** Blocked pods count as cut off once they have gone on asking for this long without a reply. */
const UNANSWERED_MS = 3000;

const nameOf = ({ client, protocol, server }: Path): string => `${client} ${protocol} ${server}`;

/**
 * Judges the pods that a firewall or a route keeps from the agent. The kernel diverts such a pod for a few seconds by
 * itself. This class says for how much longer, and whether any pod gets answers at all.
 */
export class BlockedPods {
  private readonly verdicts = new Map<string, Verdict>();
  private clients: readonly string[] = [];
  private counts: PacketCounts | undefined;
  private unansweredSince: number | undefined;
  private isUnanswered = false;

  constructor(private readonly runtime: Runtime) {}

  get paths(): Path[] {
    return Array.from(this.verdicts.values(), ({ path }) => path);
  }

  /** Every pod that has asked lately is blocked, and the fallback does not answer them either. */
  get allCutOff(): boolean {
    const blocked = new Set(this.paths.flatMap(({ client, protocol }) => (protocol === 'udp' ? client : [])));
    return this.isUnanswered && blocked.size > 0 && this.clients.every((client) => blocked.has(client));
  }

  get isRetryDue(): boolean {
    return this.dueForRetry().length > 0;
  }

  strikesOf(path: Path): number {
    return this.verdicts.get(nameOf(path))?.strikes ?? 0;
  }

  /** Takes what the kernel has seen of these listeners. Returns the marks that are to be lengthened. */
  update({ clients, missed, silent }: Marks, counts: PacketCounts, listeners: readonly string[]): Mark[] {
    const stillMissed = new Set(missed.map(nameOf));
    // A packet that arrives clears its path's marks. If its reply is refused, `refuse` has set them again by now.
    for (const name of this.verdicts.keys()) if (!stillMissed.has(name)) this.verdicts.delete(name);
    // A verdict's own mark may outlast it by the time that nft takes, and shows no new failure.
    const fresh = silent.filter((mark) => !(mark.isLengthened && this.verdicts.has(nameOf(mark))));
    const failed = fresh.filter((mark) => listeners.includes(mark.server) && stillMissed.has(nameOf(mark)));
    const longer = failed.flatMap((mark) => this.strike(mark)).filter((mark) => this.strikesOf(mark) > 1);
    this.clients = clients;
    this.count(counts);
    return longer;
  }

  /** Takes a reply that a firewall has refused. Returns the mark that the path is to have. */
  refuse(path: Path): Mark[] {
    const remainingMs = (this.verdicts.get(nameOf(path))?.until ?? 0) - this.runtime.clock.now();
    // A query that was on its way may have cleared the mark of a verdict that still stands.
    return remainingMs > 0 ? [{ ...path, remainingMs }] : this.strike({ ...path, remainingMs: SILENT_MS });
  }

  /** A change to the node's rules may have ended the fault. */
  noteChange(): void {
    for (const { afterChange } of this.verdicts.values()) afterChange.isPending = true;
  }

  /** Returns the marks that are to end now, because the rules have changed. */
  takeRetries(): Mark[] {
    const now = this.runtime.clock.now();
    const due = this.dueForRetry();
    for (const verdict of due) {
      const { afterChange } = verdict;
      afterChange.isPending = false;
      afterChange.allowedAt = now + afterChange.pauses.next();
      this.verdicts.set(nameOf(verdict.path), { ...verdict, until: now });
    }
    if (due.length > 0) this.assumeAnswers();
    return due.map(({ path }) => ({ ...path, remainingMs: ENDING_MS }));
  }

  private dueForRetry(): Verdict[] {
    const now = this.runtime.clock.now();
    return [...this.verdicts.values()].filter(
      ({ afterChange }) => afterChange.isPending && now >= afterChange.allowedAt,
    );
  }

  private strike({ client, protocol, server, remainingMs }: Mark): Mark[] {
    const path = { client, protocol, server };
    const { clock, log } = this.runtime;
    const before = this.verdicts.get(nameOf(path));
    if (before ? clock.now() < before.until : this.verdicts.size >= MAX_VERDICTS) return [];
    const strikes = (before?.strikes ?? 0) + 1;
    const pauseMs = strikes > 1 ? Math.min(SILENT_MS * PAUSE_FACTOR ** (strikes - 1), MAX_PAUSE_MS) : remainingMs;
    const afterChange = before?.afterChange ?? {
      isPending: false,
      allowedAt: 0,
      pauses: new Backoff(2000, MAX_PAUSE_MS),
    };
    this.verdicts.set(nameOf(path), { path, strikes, until: clock.now() + pauseMs, afterChange });
    if (!before)
      log.limited(
        'WARNING',
        'blocked pods',
        () =>
          `a firewall or a route keeps ${path.client} from the agent over ${path.protocol.toUpperCase()}, so its queries are diverted. Run "neardns doctor"`,
      );
    return [{ ...path, remainingMs: pauseMs }];
  }

  /** The counters may have been running since before this agent started, so only their rises count. */
  private count(counts: PacketCounts): void {
    const now = this.runtime.clock.now();
    const before = this.counts ?? counts;
    this.counts = counts;
    if (counts.rescued > before.rescued || this.verdicts.size === 0) this.assumeAnswers();
    else if (counts.blocked > before.blocked) {
      this.unansweredSince ??= now;
      this.isUnanswered = now - this.unansweredSince >= UNANSWERED_MS;
    }
  }

  private assumeAnswers(): void {
    this.unansweredSince = undefined;
    this.isUnanswered = false;
  }
}
