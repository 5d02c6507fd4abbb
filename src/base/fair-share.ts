/** One held place. `evict` is called if it is given to another client. */
export interface Place {
  readonly client: string;
  evict(): void;
}

/**
 * A fixed number of places shared by clients. One client may hold them all, but when they are full, a client with few
 * takes the oldest place of the client with most.
 */
export class FairShare {
  private readonly held = new Map<string, Set<Place>>();
  private total = 0;

  constructor(private readonly limit: number) {}

  get size(): number {
    return this.total;
  }

  /** Tells whether the client may take a place now, evicting another client's if that is fair. */
  makeRoom(client: string): boolean {
    if (this.total < this.limit) return true;
    const own = this.held.get(client)?.size ?? 0;
    // A client at or above the average is the noisy one; refusing it must not cost a scan.
    if (own * this.held.size >= this.total) return false;
    let largest = new Set<Place>();
    for (const places of this.held.values()) if (places.size > largest.size) largest = places;
    if (largest.size <= own + 1) return false;
    const [oldest] = largest;
    this.release(oldest);
    oldest.evict();
    return true;
  }

  take(place: Place): void {
    const places = this.held.get(place.client);
    if (places) places.add(place);
    else this.held.set(place.client, new Set<Place>().add(place));
    this.total++;
  }

  /** Safe to call twice. */
  release(place: Place): void {
    const places = this.held.get(place.client);
    if (!places?.delete(place)) return;
    if (places.size === 0) this.held.delete(place.client);
    this.total--;
  }
}
