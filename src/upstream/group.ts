import { WaitingLine } from '../base/waiting-line.js';
import type { ForwardConfig } from '../config/model.js';
import type { MetricValue } from '../telemetry/metrics.js';
import { overflowCounter, type Runtime } from '../telemetry/runtime.js';
import type { Name } from '../wire/name.js';
import type { Protocol } from '../wire/query.js';
import { Exchange, type ExchangeRules, firstWaitMs, LateSlots, type Lookup } from './exchange.js';
import { isReturningProbe, LoopGuard, type LoopProbes } from './loop.js';
import type { Upstream } from './upstream.js';

interface GroupOptions {
  readonly config: ForwardConfig;
  readonly loopZone: Name | undefined;
  readonly timeoutMs: number;
  readonly probes: LoopProbes;
  /** The forward's own upstreams are the members of cluster DNS. */
  readonly toClusterDns: boolean;
  readonly sends: number;
}

export class UpstreamGroup {
  private upstreams: readonly Upstream[] = [];
  private lastResort: readonly Upstream[] = [];
  /** This list joins the two above, because doing that for each miss took 1% of its CPU. */
  private all: readonly Upstream[] = [];
  private turn = 0;
  private readonly guard: LoopGuard | undefined;
  private readonly allDown: MetricValue;
  private readonly rules: ExchangeRules;

  constructor(
    private readonly options: GroupOptions,
    runtime: Runtime,
  ) {
    const { loopZone, config, probes, sends, timeoutMs } = options;
    this.guard = loopZone
      ? new LoopGuard(loopZone, config.transport === 'tcp' ? 'tcp' : 'udp', probes, runtime)
      : undefined;
    this.rules = {
      sends,
      ranked: config.policy === 'sequential',
      failover: config.failover,
      timeoutMs,
      lateSlots: new LateSlots(overflowCounter(runtime.metrics, 'late_replies')),
      firstWait: new WaitingLine(firstWaitMs(timeoutMs), runtime.clock),
      clock: runtime.clock,
      onSilence: (upstream) => this.onSilence(upstream),
    };
    this.allDown = runtime.metrics.counter(
      'coredns_forward_healthcheck_broken_total',
      'Queries that found every upstream down.',
    );
  }

  get looping(): string[] {
    return [...(this.guard?.looping ?? [])].map(({ label }) => label);
  }

  /** When any of the forward's own upstreams last replied, if only to a health check. */
  get heardAt(): number {
    return Math.max(...this.upstreams.map(({ health }) => health.heardAt));
  }

  /** Replaces the upstreams, as when resolv.conf has changed. Their list opens and closes them. */
  setUpstreams(upstreams: readonly Upstream[], lastResort: readonly Upstream[] = []): void {
    for (const upstream of this.upstreams) if (!upstreams.includes(upstream)) this.guard?.forget(upstream);
    this.upstreams = upstreams;
    this.lastResort = lastResort.filter((member) => !upstreams.some(({ label }) => label === member.label));
    this.all = [...upstreams, ...this.lastResort];
  }

  /** A probe can only come back once we are listening. */
  probeForLoops(): void {
    for (const upstream of this.upstreams) this.guard?.probe(upstream);
  }

  isReturningProbe(name: Name): boolean {
    return isReturningProbe(this.options.probes, name, this.upstreams);
  }

  /** Returns the query in flight, or at once the reason why nobody can be asked. */
  ask(lookup: Lookup, clientProtocol: Protocol): Exchange | string {
    const { config, toClusterDns } = this.options;
    const { lastResort } = this;
    const usable = this.guard?.looping.size
      ? this.upstreams.filter((upstream) => !this.guard?.looping.has(upstream))
      : this.upstreams;
    if (usable.length + lastResort.length === 0)
      return this.upstreams.length === 0 ? 'there is no upstream' : 'every upstream loops back to us';
    const protocol = config.transport === 'client' ? clientProtocol : config.transport;
    const ownAreDown = usable.every(isDown);
    if (ownAreDown) this.allDown.value++;
    const allDown = ownAreDown && lastResort.every(isDown);
    if (allDown && config.failFast) {
      for (const upstream of usable)
        if (upstream.health.takeTrial() !== undefined) upstream.test(lookup.request, protocol);
      return 'every upstream is down';
    }
    const ordered = this.inOrder(usable);
    const upstreams = ordered === this.upstreams ? this.all : [...ordered, ...lastResort];
    const firstMember = toClusterDns ? 0 : usable.length;
    return new Exchange(lookup, { upstreams, firstMember, skipsDown: !allDown, protocol }, this.rules);
  }

  private onSilence(upstream: Upstream): void {
    upstream.health.suspect();
    // A looped query joins its own flight and is never answered, so a loop that forms later looks like silence.
    if (this.upstreams.includes(upstream)) this.guard?.probe(upstream);
  }

  private inOrder(upstreams: readonly Upstream[]): readonly Upstream[] {
    const { policy } = this.options.config;
    if (policy === 'sequential' || upstreams.length <= 1) return upstreams;
    const peers = upstreams.filter(({ server }) => !server.spare);
    const first = policy === 'random' ? Math.floor(Math.random() * peers.length) : this.turn++ % peers.length;
    return [...peers.slice(first), ...peers.slice(0, first), ...upstreams.filter(({ server }) => server.spare)];
  }
}

function isDown(upstream: Upstream): boolean {
  return upstream.health.down;
}
