import type { Endpoint } from '../base/address.js';
import { Backoff } from '../base/backoff.js';
import { type Cancel, Timer } from '../base/clock.js';
import type { FairShare } from '../base/fair-share.js';
import { unpredictable16 } from '../base/random.js';
import { nextEpoch, type StampTable } from '../cluster/subjects.js';
import { type ClusterDns, type DiscoveryNetwork, serverDiscoveries } from '../destinations/destinations.js';
import type { ResourceKind } from '../resources/resources.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { Bytes } from '../wire/bytes.js';
import type { Name } from '../wire/name.js';
import {
  decodeUpdate,
  encodeSubscribe,
  HEARTBEAT_MS,
  isAcceptance,
  type ResolverState,
  type Update,
} from '../wire/push.js';
import { BusySubjects } from './busy-subjects.js';
import { watchClusterDns } from './watch-cluster-dns.js';

/** Opens a connection to cluster DNS and sends the greeting. Returns how to close it; nothing is reported after that. */
export type Dial = (greeting: Bytes, onMessage: (message: Bytes) => void, onClose: () => void) => Cancel;

/** 'behind': connected, but the resolver's own watch is not live. 'unsupported': cluster DNS is not our resolver. */
const SUBSCRIPTION_STATES = ['connecting', 'current', 'behind', 'unsupported'] as const;
export type SubscriptionState = (typeof SUBSCRIPTION_STATES)[number];

const SILENCE_MS = 2.5 * HEARTBEAT_MS;
/** The table may hold twenty times as many subjects as Kubernetes supports Services. */
const MAX_SUBJECTS = 200_000;
/** A connection that lasts this long ends the back-off; one that is accepted and dropped at once must not. */
const STABLE_MS = 5000;

const EXPLANATIONS: Record<SubscriptionState, string> = {
  connecting: 'the subscription to cluster DNS is lost; relying on TTLs until it is back',
  current: 'subscribed to cluster DNS: changes are pushed to this cache',
  behind: 'cluster DNS is out of touch with the API server; relying on TTLs',
  unsupported: 'cluster DNS does not push changes; relying on TTLs',
};

/** An agent's copy of the resolver's digests. */
export class Subscription implements StampTable {
  epoch = nextEpoch();
  state: SubscriptionState = 'connecting';
  resolverState: ResolverState | undefined;
  /** The table as the present resolver has sent it. */
  private digests = new Map<number, number>();
  /** The last table that was current. A resolver that is behind, or empty, must not make us drop good entries. */
  private trusted = this.digests;
  /** An update that spans several messages, which takes effect with its last. */
  private incoming: Map<number, number> | undefined;
  private readonly busy: BusySubjects;
  private heardAt: number | undefined;
  private hangUp: Cancel | undefined;
  private readonly timer = new Timer(this.runtime.clock);
  private readonly afterLoss = new Backoff(200, 10_000);
  private readonly afterRefusal = new Backoff(2000, 60_000);

  constructor(
    readonly domain: Name,
    private readonly dial: Dial,
    private readonly runtime: Runtime,
  ) {
    this.busy = new BusySubjects(runtime.clock);
    this.connect();
  }

  get live(): boolean {
    return this.state === 'current';
  }

  get mayDeny(): boolean {
    return this.live && this.resolverState?.deniable === true;
  }

  /** The lag is the time since the resolver last said that we were up to date, which it does every second. */
  get lagSeconds(): number | undefined {
    return this.heardAt === undefined ? undefined : (this.runtime.clock.now() - this.heardAt) / 1000;
  }

  get size(): number {
    return this.digests.size;
  }

  digestOf(subject: number): number {
    return this.trusted.get(subject) ?? 0;
  }

  isBusy(subject: number): boolean {
    return this.busy.has(subject);
  }

  close(): void {
    this.hangUp?.();
    this.timer.clear();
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
      this.timer.set(SILENCE_MS, lose);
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
    this.timer.set(SILENCE_MS, lose);
  }

  private retry(state: SubscriptionState, backoff: Backoff): void {
    this.hangUp?.();
    this.enter(state);
    this.timer.set(backoff.next(), () => this.connect());
  }

  private apply(update: Update): boolean {
    const incoming = this.incoming ?? new Map<number, number>();
    for (const { subject, digest } of update.stamps) {
      if (update.snapshot && digest === 0) incoming.delete(subject);
      else incoming.set(subject, digest);
    }
    this.incoming = update.more ? incoming : undefined;
    if (incoming.size > MAX_SUBJECTS || (!update.snapshot && this.size > MAX_SUBJECTS)) return false;
    if (update.more) return true;

    if (update.snapshot) this.digests = incoming;
    else this.merge(incoming);
    const { current, deniable, ttl, serial } = update;
    if (current && (incoming.size > 0 || update.snapshot || deniable !== this.resolverState?.deniable))
      this.epoch = nextEpoch();
    this.resolverState = { current, deniable, ttl, serial };
    if (current) {
      this.trusted = this.digests;
      this.heardAt = this.runtime.clock.now();
    }
    this.afterRefusal.reset();
    this.enter(current ? 'current' : 'behind');
    return true;
  }

  private merge(changes: ReadonlyMap<number, number>): void {
    this.busy.forgetQuiet();
    for (const [subject, digest] of changes) {
      if (digest !== (this.digests.get(subject) ?? 0)) this.busy.noteChange(subject);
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

/** The way out to cluster DNS for a subscription, and the room for subscribers. Tests replace both. */
export interface PushNetwork extends DiscoveryNetwork {
  readonly dial: (servers: () => readonly Endpoint[]) => Dial;
  readonly subscriberSlots: FairShare;
}

export const subscriptions: ResourceKind<ClusterDns, Subscription & { stopWatching: Cancel }, PushNetwork> = {
  name: 'subscription',
  async open({ domain, servers, destination }, context) {
    const list = await context.use(serverDiscoveries, destination);
    // kube-dns is usually another program, and its refusal would keep us from the resolver for a minute.
    const publishers = () => list.servers.filter(({ spare }) => spare !== 'kube-dns');
    const subscription = new Subscription(
      domain,
      context.dial(() => (publishers().length > 0 ? publishers() : servers)),
      context,
    );
    return Object.assign(subscription, { stopWatching: watchClusterDns(list, subscription, context.clock) });
  },
  close(subscription) {
    subscription.stopWatching();
    subscription.close();
  },
};

export function exportSubscriptionMetrics(metrics: Metrics, present: () => Subscription | undefined): void {
  metrics.computed('neardns_subscription_state', "1 for the state of this agent's subscription to cluster DNS.", () => {
    const subscription = present();
    return subscription ? SUBSCRIPTION_STATES.map((state) => [{ state }, Number(state === subscription.state)]) : [];
  });
  metrics.computed(
    'neardns_subscription_lag_seconds',
    'Since the resolver last said that this agent was up to date.',
    () => present()?.lagSeconds ?? [],
  );
}
