import type { Cancel } from '../base/clock.js';
import { type Destination, serverDiscoveries } from '../destinations/destinations.js';
import type { ServerDiscovery } from '../destinations/server-discovery.js';
import type { HostMode, PlannedListener } from '../host/fail-open.js';
import { sameListener, withoutRepeats } from '../host/table/installed-rules.js';
import { chooseFallbacks } from '../plan/fallback.js';
import type { Plan } from '../plan/plan.js';
import type { Hooks, Transaction } from '../resources/resources.js';
import type { StageEnv } from '../stages/descriptor.js';
import { loopingLast, type UpstreamState } from '../upstream/forwarders.js';
import type { Host } from './platform.js';

/** Gives the listeners that need rules, each with its fallbacks of the moment. */
export type Fallbacks = () => readonly PlannedListener[];

export function hostModeOf({ config, placeholder }: Plan): HostMode {
  if (placeholder) return 'unconfigured';
  return config.mode === 'Required' ? 'serve' : 'relay';
}

/** The host's part in a transaction: which rules it has before, during and after. */
export class HostRules {
  private committed: { fallbacks: Fallbacks; mode: HostMode } = { fallbacks: () => [], mode: 'unconfigured' };
  private stopWatching: Cancel | undefined;

  constructor(
    private readonly host: Host | undefined,
    private readonly upstreams: () => readonly UpstreamState[],
  ) {}

  /** Opens the lists that a plan's fallbacks come from. The host is told of each change to one. */
  async open(plan: Plan, tx: Transaction<StageEnv>): Promise<Fallbacks> {
    const lists = new Map<Destination, ServerDiscovery>();
    for (const destination of plan.listeners.flatMap(({ fallback }) => fallback?.candidates ?? []))
      lists.set(destination, await tx.use(serverDiscoveries, destination));
    const stops = [...lists.values()].map((list) => list.watch(() => void this.host?.recheck()));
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
    tx.onRollback(() => host?.apply(fallbacks, mode));
    tx.onCommit(() => {
      this.committed = { fallbacks: next, mode: nextMode };
    });
    await host?.apply(() => withoutRepeats([...fallbacks(), ...next()]), mode);
    const isNew = (rule: PlannedListener) => mode !== 'serve' || !fallbacks().some((old) => sameListener(old, rule));
    if (nextMode === 'serve') host?.requireReachable(next().filter(isNew));
  }

  /** Removes the addresses and rules that the committed plan has no use for. */
  async retire(): Promise<void> {
    await this.host?.apply(this.committed.fallbacks, this.committed.mode);
  }
}
