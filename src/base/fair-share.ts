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
class Link {
  older: Link = this;
  newer: Link = this;
  /** In the link that heads a ring, this counts the others. */
  size = 0;

  constructor(
    readonly slot: Slot | undefined,
    readonly head: Link | undefined,
  ) {}
}

/** Empty rings stay for their clients' next slots, because a Map is rebuilt after every few deletions. */
const KEPT_RINGS = 256;

/**
 * A fixed number of slots shared by clients. One client may hold them all. At the limit, a quiet client is still
 * admitted: the busiest client loses its oldest slot.
 */
export class FairShare<Held extends Slot = Slot> {
  private readonly rings = new Map<string, Link>();
  private total = 0;
  /** This many rings hold a slot. */
  private clients = 0;

  constructor(private readonly limit: number) {}

  get size(): number {
    return this.total;
  }

  /** Tells whether the client may take a slot now, evicting another client's if that is fair. */
  makeRoom(client: string): boolean {
    if (this.total < this.limit) return true;
    const own = this.rings.get(client)?.size ?? 0;
    // A client at or above the average is the noisy one; refusing it must not cost a scan.
    if (own * this.clients >= this.total) return false;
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
      if (this.rings.size >= 2 * this.clients + KEPT_RINGS) this.forgetEmptyRings();
      head = new Link(undefined, undefined);
      this.rings.set(slot.client, head);
    }
    const link = new Link(slot, head);
    link.older = head.older;
    link.newer = head;
    head.older.newer = link;
    head.older = link;
    if (head.size++ === 0) this.clients++;
    slot.link = link;
    this.total++;
  }

  /** Releasing a slot twice is harmless. */
  release(slot: Slot): void {
    const { link } = slot;
    if (!link?.head) return;
    slot.link = undefined;
    link.older.newer = link.newer;
    link.newer.older = link.older;
    link.older = link;
    link.newer = link;
    if (--link.head.size === 0) this.clients--;
    this.total--;
  }

  private forgetEmptyRings(): void {
    for (const [client, { size }] of this.rings) if (size === 0) this.rings.delete(client);
  }
}
