export interface Resource {
  close?(): void;
}

/**
 * What outlives a reload: connections, cache scopes, watches. Each new configuration asks for what it needs by key;
 * what it shares with the one before is kept, and the rest is closed.
 */
export class Resources {
  private active = new Map<string, Resource>();
  private next = new Map<string, Resource>();
  private deferred: (() => void)[] = [];

  /** A key must name one kind of resource, and everything that `create` depends on. */
  use<T extends object>(key: string, create: () => T & Resource): T {
    const resource = this.next.get(key) ?? this.active.get(key) ?? create();
    this.next.set(key, resource);
    return resource as T;
  }

  /** For a change to a kept resource, which must not happen if the new configuration fails. */
  onCommit(action: () => void): void {
    this.deferred.push(action);
  }

  /** The new configuration is serving: close what only the old one used. */
  commit(): void {
    for (const action of this.deferred.splice(0)) action();
    closeUnshared(this.active, this.next);
    this.active = this.next;
    this.next = new Map();
  }

  /** The new configuration failed: close what only it asked for. */
  rollBack(): void {
    this.deferred = [];
    closeUnshared(this.next, this.active);
    this.next = new Map();
  }

  /** The active resources of one class. */
  all<T extends object>(kind: abstract new (...args: never[]) => T): T[] {
    return [...this.active.values()].filter((resource): resource is T & Resource => resource instanceof kind);
  }
}

function closeUnshared(leaving: Map<string, Resource>, staying: Map<string, Resource>): void {
  for (const [key, resource] of leaving) if (!staying.has(key)) resource.close?.();
}
