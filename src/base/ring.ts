/** A member of a ring, oldest first, which joins and leaves without allocating. One member that is no item heads it. */
export class RingMember {
  older: this = this;
  newer: this = this;

  joinAsNewest(head: this): void {
    this.older = head.older;
    this.newer = head;
    head.older.newer = this;
    head.older = this;
  }

  /** Leaving twice is harmless. */
  leave(): void {
    this.older.newer = this.newer;
    this.newer.older = this.older;
    this.older = this;
    this.newer = this;
  }
}
