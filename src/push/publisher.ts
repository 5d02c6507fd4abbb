import { type Cancel, Timer } from '../base/clock.js';
import type { FairShare, Slot } from '../base/fair-share.js';
import { KIB, MIB } from '../base/units.js';
import { type RecordSourceSpec, recordSources } from '../cluster/open.js';
import type { RecordSource } from '../cluster/source.js';
import type { ResourceKind } from '../resources/resources.js';
import { overflowCounter, type Runtime } from '../telemetry/runtime.js';
import { encodeSnapshotPart, encodeUpdate, HEARTBEAT_MS, type ResolverState } from '../wire/push.js';
import { framed, Snapshot, stampsOf } from './snapshot.js';
import type { PushNetwork } from './subscription.js';

interface Channel {
  readonly client: string;
  /** The backlog counts the bytes that Node holds for the subscriber, and those that have piled up in the kernel. */
  readonly backlog: number;
  write(bytes: Buffer): void;
  close(): void;
  onClose(action: () => void): void;
}

/** What only the serving configuration knows about a domain. */
export type DenialPolicy = Pick<ResolverState, 'deniable' | 'ttl'>;

interface Subscriber extends Slot {
  readonly channel: Channel;
  readonly policy: () => DenialPolicy;
  /** The subscriber is dropped when its backlog is larger than this. */
  allowance: number;
  stuckBeats: number;
  group?: Group;
}

/** Subscribers that are written to in the same turn of the event loop. */
interface Group {
  readonly members: Set<Subscriber>;
  /** The subjects that have changed since the group's last update. */
  readonly changed: Set<number>;
  sentAt: number;
}

/** A subscriber may leave this much unread, beyond its snapshot. */
const MAX_BACKLOG_BYTES = 256 * KIB;
const MAX_TOTAL_BACKLOG_BYTES = 16 * MIB;
const MAX_STUCK_BEATS = 5;
/** Changes are gathered for this long for each subscriber, which holds the writes to about a third of a core. */
const GATHER_MS_PER_SUBSCRIBER = 0.04;
/** With more than 1,500 subscribers we spend more CPU instead, so that a change still arrives within 100 ms. */
const MAX_GATHER_MS = 60;
/**
 * Node accepts one connection in each turn of the event loop, so constant writing would leave thousands waiting. When
 * more than this many subscribers arrive between two heartbeats, each group's update is followed by a rest for a while.
 */
const SURGE_ARRIVALS = 20;
const SURGE_MS = 500;
/** In a surge of subscribers, arrivals are gathered for this long, so that several share one encoding of the snapshot's ending. */
const SURGE_BATCH_MS = 20;
/** A rest is this many times as long as the update took, so it also holds on a replica that gets little CPU. */
const REST_FACTOR = 2;
/** Writing to this many sockets, or this many bytes, takes a few milliseconds. Queries are served in between. */
const GROUP_SIZE = 250;
const ADMITTED_PER_TURN = 32;
const SNAPSHOT_BYTES_PER_TURN = 2 * MIB;
const BACKLOG_POLL_MS = 10;

/** This message keeps a waiting subscriber from taking our silence for a lost connection. */
const STILL_WAITING = framed([encodeSnapshotPart([])]);

/** Sends one source's digest table to the agents: all of it at first, then each change, and a heartbeat. */
export class Publisher {
  private readonly all = new Set<Subscriber>();
  private readonly waiting = new Set<Subscriber>();
  /** The subscribers that had a backlog after our last write to them. */
  private readonly congested = new Set<Subscriber>();
  private readonly groups = new Set<Group>();
  /** The groups that are owed an update, with the longest wait first. */
  private readonly due = new Set<Group>();
  private readonly stopWatching: Cancel;
  private readonly heartbeat = new Timer(this.runtime.clock);
  private arrivals = 0;
  private surgeEndsAt = Number.NEGATIVE_INFINITY;
  private restEndsAt = Number.NEGATIVE_INFINITY;
  private snapshot: Snapshot | undefined;
  private readonly nextUpdate = new Timer(this.runtime.clock);
  private readonly nextAdmission = new Timer(this.runtime.clock);

  constructor(
    private readonly source: RecordSource,
    /** All publishers share these slots. */
    private readonly slots: FairShare,
    private readonly runtime: Runtime,
  ) {
    this.stopWatching = source.store.digests.watch((subject) => this.note(subject));
    this.heartbeat.repeat(HEARTBEAT_MS, () => this.beat());
  }

  get size(): number {
    return this.all.size;
  }

  hasRoomFor(client: string): boolean {
    const room = this.slots.makeRoom(client);
    if (!room) overflowCounter(this.runtime.metrics, 'subscribers').value++;
    return room;
  }

  add(channel: Channel, policy: () => DenialPolicy): void {
    const subscriber: Subscriber = {
      channel,
      policy,
      client: channel.client,
      allowance: MAX_BACKLOG_BYTES,
      stuckBeats: 0,
      evict: () => this.drop(subscriber, 'subscribers'),
    };
    if (++this.arrivals > SURGE_ARRIVALS) this.surgeEndsAt = this.runtime.clock.now() + SURGE_MS;
    this.all.add(subscriber);
    this.waiting.add(subscriber);
    this.slots.take(subscriber);
    channel.onClose(() => this.remove(subscriber));
    this.scheduleAdmission(this.arrivals > SURGE_ARRIVALS ? SURGE_BATCH_MS : 0);
  }

  /** Sends every subscriber the changes so far and its present policy, as after a reload. */
  flush(): void {
    for (const group of this.groups) this.due.add(group);
    this.scheduleUpdate();
  }

  close(): void {
    this.stopWatching();
    this.heartbeat.clear();
    this.nextUpdate.clear();
    this.nextAdmission.clear();
    for (const { channel } of this.all) channel.close();
  }

  private note(subject: number): void {
    this.snapshot?.note(subject);
    if (this.snapshot?.isOutgrown && this.waiting.size === 0) this.snapshot = undefined;
    for (const { changed } of this.groups) changed.add(subject);
    if (this.due.size < this.groups.size) this.flush();
  }

  /** Returns a function that gives a subscriber's bytes. They are encoded once for each policy. */
  private encoder(encode: (resolverState: ResolverState) => Buffer): (subscriber: Subscriber) => Buffer {
    const encoded = new Map<number, Buffer>();
    const { live: current, serial } = this.source;
    return (subscriber) => {
      const policy = subscriber.policy();
      const key = 2 * policy.ttl + Number(policy.deniable);
      const bytes = encoded.get(key) ?? encode({ ...policy, current, serial });
      encoded.set(key, bytes);
      return bytes;
    };
  }

  private scheduleAdmission(delayMs: number): void {
    if (this.waiting.size === 0 || this.nextAdmission.isSet) return;
    this.nextAdmission.set(delayMs, () => {
      const isBackedUp = this.totalBacklog() > MAX_TOTAL_BACKLOG_BYTES;
      if (!isBackedUp) this.admitSome();
      this.scheduleAdmission(isBackedUp ? BACKLOG_POLL_MS : 0);
    });
  }

  private totalBacklog(): number {
    let total = 0;
    for (const subscriber of this.congested) {
      total += subscriber.channel.backlog;
      if (subscriber.channel.backlog === 0) this.congested.delete(subscriber);
    }
    return total;
  }

  /** Does one turn's work for the waiting subscribers: it encodes a part of the snapshot, or sends it to a few. */
  private admitSome(): void {
    // An unused snapshot is kept however much has changed, or a flood of changes could keep everyone waiting.
    if (!this.snapshot || (this.snapshot.isOutgrown && this.snapshot.isUsed))
      this.snapshot = new Snapshot(this.source.store.digests);
    const { snapshot } = this;
    if (!snapshot.isComplete) snapshot.extend();
    if (!snapshot.isComplete) return;
    snapshot.isUsed = true;
    const endingFor = this.encoder((resolverState) => snapshot.ending(resolverState));
    let [admitted, sentBytes] = [0, 0];
    for (const subscriber of this.waiting) {
      if (admitted++ === ADMITTED_PER_TURN || sentBytes >= SNAPSHOT_BYTES_PER_TURN) return;
      this.waiting.delete(subscriber);
      this.join(subscriber);
      for (const bytes of [...snapshot.parts, endingFor(subscriber)]) {
        subscriber.allowance += bytes.length;
        sentBytes += bytes.length;
        this.write(subscriber, bytes);
      }
    }
  }

  private join(subscriber: Subscriber): void {
    const roomy = [...this.groups].find(({ members }) => members.size < GROUP_SIZE);
    subscriber.group = roomy ?? { members: new Set(), changed: new Set(), sentAt: Number.NEGATIVE_INFINITY };
    subscriber.group.members.add(subscriber);
    this.groups.add(subscriber.group);
  }

  private scheduleUpdate(): void {
    const [group] = this.due;
    if (!group || this.nextUpdate.isSet) return;
    const { clock } = this.runtime;
    const gatherMs = Math.min(this.size * GATHER_MS_PER_SUBSCRIBER, MAX_GATHER_MS);
    const dueAt = Math.max(group.sentAt + gatherMs, this.restEndsAt);
    this.nextUpdate.set(Math.max(dueAt - clock.now(), 0), () => {
      this.update(group);
      const now = clock.now();
      if (now < this.surgeEndsAt) this.restEndsAt = now + REST_FACTOR * (now - group.sentAt);
      this.scheduleUpdate();
    });
  }

  private update(group: Group): void {
    this.due.delete(group);
    group.sentAt = this.runtime.clock.now();
    const stamps = stampsOf(group.changed, this.source.store.digests);
    group.changed.clear();
    const updateFor = this.encoder((resolverState) => framed(encodeUpdate(resolverState, stamps, false)));
    for (const subscriber of group.members) this.write(subscriber, updateFor(subscriber));
  }

  private write(subscriber: Subscriber, bytes: Buffer): void {
    const { channel } = subscriber;
    if (channel.backlog > subscriber.allowance) {
      this.drop(subscriber, 'subscriber_backlog');
      return;
    }
    channel.write(bytes);
    if (channel.backlog > 0) this.congested.add(subscriber);
    else subscriber.stuckBeats = 0;
  }

  private beat(): void {
    this.arrivals = 0;
    for (const subscriber of this.congested) {
      if (subscriber.channel.backlog === 0) {
        subscriber.stuckBeats = 0;
        this.congested.delete(subscriber);
      } else if (++subscriber.stuckBeats > MAX_STUCK_BEATS) this.drop(subscriber, 'subscriber_backlog');
    }
    this.reassure([...this.waiting]);
    this.flush();
  }

  private reassure(subscribers: Subscriber[]): void {
    for (const subscriber of subscribers.splice(0, GROUP_SIZE))
      if (this.waiting.has(subscriber)) this.write(subscriber, STILL_WAITING);
    if (subscribers.length > 0) this.runtime.clock.after(0, () => this.reassure(subscribers));
  }

  private drop(subscriber: Subscriber, limit: string): void {
    overflowCounter(this.runtime.metrics, limit).value++;
    this.remove(subscriber);
    subscriber.channel.close();
  }

  private remove(subscriber: Subscriber): void {
    const { group } = subscriber;
    this.all.delete(subscriber);
    this.waiting.delete(subscriber);
    this.congested.delete(subscriber);
    this.slots.release(subscriber);
    if (!group?.members.delete(subscriber) || group.members.size > 0) return;
    this.groups.delete(group);
    this.due.delete(group);
  }
}

export const publishers: ResourceKind<RecordSourceSpec, Publisher, PushNetwork> = {
  name: 'publisher',
  open: async (records, context) =>
    new Publisher(await context.use(recordSources, records), context.subscriberSlots, context),
  close: (publisher) => publisher.close(),
};
