import { Backoff } from '../../base/backoff.js';
import type { Cancel } from '../../base/clock.js';
import { unpredictable16 } from '../../base/random.js';
import type { Runtime } from '../../telemetry/runtime.js';
import type { Bytes } from '../../wire/bytes.js';
import type { Name } from '../../wire/name.js';
import {
  decodeUpdate,
  encodeSubscribe,
  HEARTBEAT_MS,
  isAcceptance,
  type Standing,
  type Update,
} from '../../wire/push.js';
import { nextEpoch, type StampTable } from '../subjects.js';

/** Opens a connection to cluster DNS and sends the greeting. Returns how to close it; nothing is reported after that. */
export type Dial = (greeting: Bytes, onMessage: (message: Bytes) => void, onClose: () => void) => Cancel;

/** 'behind': connected, but the resolver's own watch is not live. 'unsupported': cluster DNS is not our resolver. */
export const SUBSCRIPTION_STATES = ['connecting', 'current', 'behind', 'unsupported'] as const;
export type SubscriptionState = (typeof SUBSCRIPTION_STATES)[number];

const SILENCE_MS = 2.5 * HEARTBEAT_MS;
/** Twenty times the Services that Kubernetes supports. */
const MAX_SUBJECTS = 200_000;
/** A connection that lasts this long ends the back-off; one that is accepted and dropped at once must not. */
const STABLE_MS = 5000;

const EXPLANATIONS: Record<SubscriptionState, string> = {
  connecting: 'the subscription to cluster DNS is lost; relying on TTLs until it is back',
  current: 'subscribed to cluster DNS: changes are pushed to this cache',
  behind: 'cluster DNS is out of touch with the API server; relying on TTLs',
  unsupported: 'cluster DNS does not push changes; relying on TTLs',
};

/** An agent's copy of the resolver's ledger. */
export class Subscription implements StampTable {
  epoch = nextEpoch();
  state: SubscriptionState = 'connecting';
  standing: Standing | undefined;
  /** The table as the present resolver has sent it. */
  private digests = new Map<number, number>();
  /** The last table that was current. A resolver that is behind, or empty, must not make us drop good entries. */
  private trusted = this.digests;
  /** An update that spans several messages, which takes effect with its last. */
  private incoming: Map<number, number> | undefined;
  private heardAt: number | undefined;
  private hangUp: Cancel | undefined;
  private stopTimer: Cancel | undefined;
  private readonly afterLoss = new Backoff(200, 10_000);
  private readonly afterRefusal = new Backoff(2000, 60_000);

  constructor(
    readonly domain: Name,
    private readonly dial: Dial,
    private readonly runtime: Runtime,
  ) {
    this.connect();
  }

  get live(): boolean {
    return this.state === 'current';
  }

  get mayDeny(): boolean {
    return this.live && this.standing?.deniable === true;
  }

  /** Since the resolver last said that we were up to date. It says so every second. */
  get lagSeconds(): number | undefined {
    return this.heardAt === undefined ? undefined : (this.runtime.clock.now() - this.heardAt) / 1000;
  }

  get size(): number {
    return this.digests.size;
  }

  digestOf(subject: number): number {
    return this.trusted.get(subject) ?? 0;
  }

  close(): void {
    this.hangUp?.();
    this.stopTimer?.();
  }

  private connect(): void {
    const { clock } = this.runtime;
    const id = unpredictable16() || 1;
    const startedAt = clock.now();
    let phase: 'greeted' | 'accepted' | 'filled' = 'greeted';
    const lose = (): void => {
      if (phase === 'filled' && clock.now() - startedAt >= STABLE_MS) this.afterLoss.reset();
      this.retry('connecting', this.afterLoss);
    };
    const onMessage = (message: Bytes): void => {
      this.wait(SILENCE_MS, lose);
      if (phase === 'greeted') {
        if (isAcceptance(message, id)) phase = 'accepted';
        else this.retry('unsupported', this.afterRefusal);
        return;
      }
      const update = decodeUpdate(message);
      // Changes mean nothing without the snapshot that they follow.
      if (!update || update.snapshot !== (phase === 'accepted') || !this.apply(update)) lose();
      else if (!update.more) phase = 'filled';
    };
    this.incoming = undefined;
    this.hangUp = this.dial(encodeSubscribe(id, this.domain), onMessage, lose);
    this.wait(SILENCE_MS, lose);
  }

  private wait(delayMs: number, action: () => void): void {
    this.stopTimer?.();
    this.stopTimer = this.runtime.clock.after(delayMs, action);
  }

  private retry(state: SubscriptionState, backoff: Backoff): void {
    this.hangUp?.();
    this.enter(state);
    this.wait(backoff.next(), () => this.connect());
  }

  private apply(update: Update): boolean {
    const incoming = this.incoming ?? new Map<number, number>();
    for (const { subject, digest } of update.stamps) incoming.set(subject, digest);
    this.incoming = update.more ? incoming : undefined;
    if (incoming.size > MAX_SUBJECTS || (!update.snapshot && this.size > MAX_SUBJECTS)) return false;
    if (update.more) return true;

    if (update.snapshot) this.digests = incoming;
    else this.merge(incoming);
    const { current, deniable, ttl, serial } = update;
    if (current && (incoming.size > 0 || update.snapshot || deniable !== this.standing?.deniable))
      this.epoch = nextEpoch();
    this.standing = { current, deniable, ttl, serial };
    if (current) {
      this.trusted = this.digests;
      this.heardAt = this.runtime.clock.now();
    }
    this.afterRefusal.reset();
    this.enter(current ? 'current' : 'behind');
    return true;
  }

  private merge(changes: ReadonlyMap<number, number>): void {
    for (const [subject, digest] of changes) {
      if (digest === 0) this.digests.delete(subject);
      else this.digests.set(subject, digest);
    }
  }

  private enter(state: SubscriptionState): void {
    if (state === this.state) return;
    if (state === 'current' || this.live) this.epoch = nextEpoch();
    const notable = state !== 'connecting' || this.state !== 'unsupported';
    this.state = state;
    if (notable) this.runtime.log.limited('INFO', 'subscription', () => EXPLANATIONS[state]);
  }
}
