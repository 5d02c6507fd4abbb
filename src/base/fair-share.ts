import { RingMember } from './ring.js';

/** One held slot. `evict` is called if it is given to another client. */
export interface Slot {
  readonly client: string;
  evict(): void;
  /** Only FairShare uses this. */
  link?: Link | undefined;
}

/**
 * A link is a slot's place in its client's ring, oldest first. With a Set in place of the ring, a miss costs about
 * 2% more CPU.
 */
class Link extends RingMember {
  /** In the link that heads a ring, this counts the others. */
  size = 0;

  constructor(
    readonly slot: Slot | undefined,
    readonly head: Link | undefined,
  ) {
    super();
  }
}

/**
 * A fixed number of slots shared by clients. One client may hold them all. At the limit, a quiet client is still
 * admitted: the busiest client loses its oldest slot.
 */
export class FairShare<Held extends Slot = Slot> {
  private readonly rings = new Map<string, Link>();
  private total = 0;

  constructor(private readonly limit: number) {}

  get size(): number {
    return this.total;
  }

  /** Tells whether the client may take a slot now, evicting another client's if that is fair. */
  makeRoom(client: string): boolean {
    if (this.total < this.limit) return true;
    const own = this.rings.get(client)?.size ?? 0;
    // A client at or above the average is the noisy one; refusing it must not cost a scan.
    if (own * this.rings.size >= this.total) return false;
    let largest: Link | undefined;
    for (const ring of this.rings.values()) if (ring.size > (largest?.size ?? own + 1)) largest = ring;
    const oldest = largest?.newer.slot;
    if (!oldest) return false;
    this.release(oldest);
    oldest.evict();
    return true;
  }

  oldestOf(client: string): Held | undefined {
    return this.rings.get(client)?.newer.slot as Held | undefined;
  }

  take(slot: Held): void {
    let head = this.rings.get(slot.client);
    if (!head) {
      head = new Link(undefined, undefined);
      this.rings.set(slot.client, head);
    }
    const link = new Link(slot, head);
    link.joinAsNewest(head);
    head.size++;
    slot.link = link;
    this.total++;
  }

  /** Releasing a slot twice is harmless. */
  release(slot: Slot): void {
    const { link } = slot;
    if (!link?.head) return;
    slot.link = undefined;
    link.leave();
    if (--link.head.size === 0) this.rings.delete(slot.client);
    this.total--;
  }
}
