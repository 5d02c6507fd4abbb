import type { Cancel } from '../base/clock.js';
import type { ForwardConfig } from '../config/model.js';
import type { Cell } from '../telemetry/metrics.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { Name } from '../wire/name.js';
import type { Protocol } from '../wire/query.js';
import type { Request } from '../wire/request.js';
import { Exchange } from './exchange.js';
import { isReturningProbe, LoopGuard, type LoopProbes } from './loop.js';
import type { UpstreamRegistry } from './registry.js';
import type { ServerList } from './server-list.js';
import type { Reply, Upstream } from './upstream.js';

export interface GroupOptions {
  readonly config: ForwardConfig;
  /** The zone in which to look for loops, if any. */
  readonly loopZone: Name | undefined;
  readonly timeoutMs: number;
  readonly registry: UpstreamRegistry;
  readonly probes: LoopProbes;
}

/** The upstreams of one forward, and the policy for choosing among them. */
export class UpstreamGroup {
  private upstreams: readonly Upstream[] = [];
  private turn = 0;
  private readonly guard: LoopGuard | undefined;
  private readonly allDown: Cell;

  constructor(
    private readonly options: GroupOptions,
    private readonly runtime: Runtime,
  ) {
    const { loopZone, config, probes } = options;
    this.guard = loopZone
      ? new LoopGuard(loopZone, config.transport === 'tcp' ? 'tcp' : 'udp', probes, runtime)
      : undefined;
    this.allDown = runtime.metrics.counter(
      'coredns_forward_healthcheck_broken_total',
      'Queries that found every upstream down.',
    );
  }

  get looping(): string[] {
    return [...(this.guard?.looping ?? [])].map(({ label }) => label);
  }

  /** Takes the servers that the lists hold now. Those that stay keep their connections and health. */
  follow(lists: readonly ServerList[]): void {
    const { registry, config } = this.options;
    const before = this.upstreams;
    this.upstreams = lists.flatMap(({ servers }) => servers).map((server) => registry.acquire(server, config));
    for (const upstream of before) {
      if (!this.upstreams.includes(upstream)) this.guard?.forget(upstream);
      registry.release(upstream);
    }
  }

  /** A probe can only come back once we are listening. */
  probeForLoops(): void {
    for (const upstream of this.upstreams) this.guard?.probe(upstream);
  }

  isReturningProbe(name: Name): boolean {
    return isReturningProbe(this.options.probes, name, this.upstreams);
  }

  /** Returns how to cancel, or at once the reason why nobody can be asked. */
  ask(request: Request, clientProtocol: Protocol, done: (result: Reply | string) => void): Cancel | string {
    const { config, timeoutMs } = this.options;
    const usable = this.guard?.looping.size
      ? this.upstreams.filter((upstream) => !this.guard?.looping.has(upstream))
      : this.upstreams;
    if (usable.length === 0)
      return this.upstreams.length === 0 ? 'there is no upstream' : 'every upstream loops back to us';
    const healthy = usable.some(isDown) ? usable.filter((upstream) => !isDown(upstream)) : usable;
    if (healthy.length === 0) {
      this.allDown.value++;
      if (config.failFast) return 'every upstream is down';
    }
    const upstreams = this.inOrder(healthy.length > 0 ? healthy : usable);
    const protocol = config.transport === 'client' ? clientProtocol : config.transport;
    const plan = {
      upstreams,
      request,
      protocol,
      failover: config.failover,
      timeoutMs,
      onSilence: this.onSilence,
      done,
    };
    const exchange = new Exchange(plan, this.runtime.clock);
    return () => exchange.cancel();
  }

  close(): void {
    this.follow([]);
  }

  private readonly onSilence = (upstream: Upstream): void => {
    upstream.health.suspect();
    // A looped query joins its own flight and is never answered, so a loop that forms later looks like silence.
    if (this.upstreams.includes(upstream)) this.guard?.probe(upstream);
  };

  private inOrder(upstreams: readonly Upstream[]): readonly Upstream[] {
    const { policy } = this.options.config;
    if (policy === 'sequential' || upstreams.length === 1) return upstreams;
    const first = policy === 'random' ? Math.floor(Math.random() * upstreams.length) : this.turn++ % upstreams.length;
    return [...upstreams.slice(first), ...upstreams.slice(0, first)];
  }
}

function isDown(upstream: Upstream): boolean {
  return upstream.health.down;
}
