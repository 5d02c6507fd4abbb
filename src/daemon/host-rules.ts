import type { Cancel } from '../base/clock.js';
import { type Destination, serverDiscoveries } from '../destinations/destinations.js';
import type { ServerDiscovery } from '../destinations/server-discovery.js';
import type { HostMode, PlannedListener } from '../host/decide.js';
import { sameListener, withoutRepeats } from '../host/table/installed-rules.js';
import { chooseFallbacks } from '../plan/fallback.js';
import type { Plan } from '../plan/plan.js';
import type { Hooks, ResourceKind, Transaction } from '../resources/resources.js';
import type { StageEnv } from '../stages/descriptor.js';
import { loopingLast, type UpstreamState } from '../upstream/forwarders.js';
import type { Host } from './platform.js';

/** Gives the listeners that need rules, each with its fallbacks of the moment. */
export type Fallbacks = () => readonly PlannedListener[];

/** Nothing announces that an upstream has been found to loop, so the fallbacks are also worked out this often. */
const LOOP_WATCH_MS = 4000;

export function hostModeOf({ config, placeholder }: Plan): HostMode {
  if (placeholder) return 'unconfigured';
  return config.mode === 'Required' ? 'serve' : 'relay';
}

/** The host's part in a transaction: which rules it has before, during and after. */
export class HostRules {
  private committed: { fallbacks: Fallbacks; mode: HostMode } = { fallbacks: () => [], mode: 'unconfigured' };
  /** What the host was last given, and where that came from. */
  private given = { ...this.committed, text: '' };
  private stopWatching: Cancel | undefined;
  private readonly loopWatches: ResourceKind<object, Cancel> = {
    name: 'loop watch',
    open: (_, { clock }) => clock.every(LOOP_WATCH_MS, () => this.refresh()),
    close: (stop) => stop(),
  };

  constructor(
    private readonly host: Host | undefined,
    private readonly upstreams: () => readonly UpstreamState[],
  ) {}

  /** Opens the lists that a plan's fallbacks come from. The host is told of each change to one. */
  async open(plan: Plan, tx: Transaction<StageEnv>): Promise<Fallbacks> {
    const lists = new Map<Destination, ServerDiscovery>();
    for (const destination of plan.listeners.flatMap(({ fallback }) => fallback?.candidates ?? []))
      lists.set(destination, await tx.use(serverDiscoveries, destination));
    if (this.host) await tx.use(this.loopWatches, {});
    const stops = [...lists.values()].map((list) => list.watch(() => this.refresh()));
    const stopWatching = (): void => {
      for (const stop of stops) stop();
    };
    tx.onRollback(stopWatching);
    tx.onCommit(() => {
      this.stopWatching?.();
      this.stopWatching = stopWatching;
    });
    const membersOf = (destination: Destination) => lists.get(destination)?.members ?? [];
    // The kernel skips a silent server by itself. It cannot tell one that loops, which may answer with failures.
    return () =>
      chooseFallbacks(plan, (destinations) => loopingLast(destinations.flatMap(membersOf), this.upstreams()));
  }

  /** Until the commit, the host keeps every address and rule that it has, and only gains the new ones. */
  async prepare(next: Fallbacks, nextMode: HostMode, tx: Hooks): Promise<void> {
    const { host } = this;
    const { fallbacks, mode } = this.committed;
    tx.onRollback(() => this.give(fallbacks, mode));
    tx.onCommit(() => {
      this.committed = { fallbacks: next, mode: nextMode };
    });
    await this.give(() => withoutRepeats([...fallbacks(), ...next()]), mode);
    const isNew = (rule: PlannedListener) => mode !== 'serve' || !fallbacks().some((old) => sameListener(old, rule));
    if (nextMode === 'serve') host?.requireReachable(next().filter(isNew));
  }

  /** Removes the addresses and rules that the committed plan has no use for. */
  async retire(): Promise<void> {
    await this.give(this.committed.fallbacks, this.committed.mode);
  }

  private async give(fallbacks: Fallbacks, mode: HostMode): Promise<void> {
    if (!this.host) return;
    const listeners = fallbacks();
    this.given = { fallbacks, mode, text: JSON.stringify(listeners) };
    await this.host.apply(listeners, mode);
  }

  private refresh(): void {
    const { fallbacks, mode, text } = this.given;
    if (JSON.stringify(fallbacks()) !== text) void this.give(fallbacks, mode);
  }
}
