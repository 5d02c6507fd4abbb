import type { Cancel } from '../../base/clock.js';
import { FairShare, type Place } from '../../base/fair-share.js';
import { KIB, MIB } from '../../base/units.js';
import { overflowCounter, type Runtime } from '../../telemetry/runtime.js';
import type { Bytes } from '../../wire/bytes.js';
import { frame } from '../../wire/framing.js';
import { encodeUpdate, HEARTBEAT_MS, type Standing } from '../../wire/push.js';
import type { RecordSource } from '../source.js';

/** A subscriber's connection. */
export interface Channel {
  readonly client: string;
  /** Bytes written and not yet taken by the kernel. */
  readonly backlog: number;
  write(bytes: Buffer): void;
  close(): void;
  onClose(action: () => void): void;
}

/** What only the serving configuration knows about a domain. */
export type Terms = Pick<Standing, 'deniable' | 'ttl'>;

interface Subscriber extends Place {
  readonly channel: Channel;
  readonly terms: () => Terms;
  readonly allowance: number;
  stuckBeats: number;
}

export const MAX_SUBSCRIBERS = 5000;
/** Beyond its snapshot. */
const MAX_BACKLOG_BYTES = 256 * KIB;
const MAX_TOTAL_BACKLOG_BYTES = 16 * MIB;
const MAX_STUCK_BEATS = 5;
/** Changes are gathered for this long per subscriber, which holds the writes to about a quarter of a core. */
const GATHER_MS_PER_SUBSCRIBER = 0.04;

const framed = (messages: readonly Bytes[]): Buffer => Buffer.from(messages.map(frame).join(''), 'latin1');

/** Sends one source's ledger to the agents: all of it at first, then each change, and a heartbeat. */
export class Publisher {
  private readonly subscribers = new Set<Subscriber>();
  private readonly places = new FairShare(MAX_SUBSCRIBERS);
  private readonly changed = new Set<number>();
  private readonly stops: Cancel[];
  private cancelFlush: Cancel | undefined;
  private flushedAt = Number.NEGATIVE_INFINITY;
  private totalBacklog = 0;
  private lastSnapshot: { key: string; bytes: Buffer } | undefined;

  constructor(
    private readonly source: RecordSource,
    private readonly runtime: Runtime,
  ) {
    this.stops = [
      source.store.ledger.watch((subject) => this.note(subject)),
      runtime.clock.every(HEARTBEAT_MS, () => this.beat()),
    ];
  }

  get size(): number {
    return this.subscribers.size;
  }

  hasRoomFor(client: string): boolean {
    const room = this.totalBacklog <= MAX_TOTAL_BACKLOG_BYTES && this.places.makeRoom(client);
    if (!room) overflowCounter(this.runtime.metrics, 'subscribers').value++;
    return room;
  }

  add(channel: Channel, terms: () => Terms): void {
    const snapshot = this.snapshot(this.standing(terms()));
    const subscriber: Subscriber = {
      channel,
      terms,
      client: channel.client,
      allowance: snapshot.length + MAX_BACKLOG_BYTES,
      stuckBeats: 0,
      evict: () => this.drop(subscriber, 'subscribers'),
    };
    this.subscribers.add(subscriber);
    this.places.take(subscriber);
    channel.onClose(() => this.remove(subscriber));
    channel.write(snapshot);
    this.totalBacklog += channel.backlog;
  }

  /** Sends the changes so far and each subscriber's present terms, as after a reload. */
  flush(): void {
    this.cancelFlush?.();
    this.cancelFlush = undefined;
    this.flushedAt = this.runtime.clock.now();
    const { ledger } = this.source.store;
    const stamps = Array.from(this.changed, (subject) => ({ subject, digest: ledger.digestOf(subject) }));
    this.changed.clear();
    const encoded = new Map<string, Buffer>();
    this.totalBacklog = 0;
    for (const subscriber of this.subscribers) {
      const { channel } = subscriber;
      const terms = subscriber.terms();
      const key = `${terms.deniable} ${terms.ttl}`;
      const bytes = encoded.get(key) ?? framed(encodeUpdate(this.standing(terms), stamps, false));
      encoded.set(key, bytes);
      if (channel.backlog > subscriber.allowance) this.drop(subscriber, 'subscriber_backlog');
      else channel.write(bytes);
      this.totalBacklog += channel.backlog;
    }
  }

  close(): void {
    for (const stop of this.stops) stop();
    this.cancelFlush?.();
    for (const { channel } of this.subscribers) channel.close();
  }

  private standing(terms: Terms): Standing {
    return { ...terms, current: this.source.live, serial: this.source.serial };
  }

  /** When a replica restarts, all its agents arrive at once and can share one snapshot. */
  private snapshot(standing: Standing): Buffer {
    const { ledger } = this.source.store;
    const key = JSON.stringify([ledger.epoch, standing]);
    if (this.lastSnapshot?.key !== key)
      this.lastSnapshot = { key, bytes: framed(encodeUpdate(standing, ledger.snapshot(), true)) };
    return this.lastSnapshot.bytes;
  }

  private note(subject: number): void {
    if (this.size === 0) return;
    const { clock } = this.runtime;
    this.changed.add(subject);
    this.cancelFlush ??= clock.after(
      Math.max(this.flushedAt + this.size * GATHER_MS_PER_SUBSCRIBER - clock.now(), 0),
      () => this.flush(),
    );
  }

  private beat(): void {
    for (const subscriber of this.subscribers) {
      subscriber.stuckBeats = subscriber.channel.backlog > 0 ? subscriber.stuckBeats + 1 : 0;
      if (subscriber.stuckBeats > MAX_STUCK_BEATS) this.drop(subscriber, 'subscriber_backlog');
    }
    this.flush();
  }

  private drop(subscriber: Subscriber, limit: string): void {
    overflowCounter(this.runtime.metrics, limit).value++;
    this.remove(subscriber);
    subscriber.channel.close();
  }

  private remove(subscriber: Subscriber): void {
    this.subscribers.delete(subscriber);
    this.places.release(subscriber);
  }
}
