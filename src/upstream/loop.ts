import type { Cancel } from '../base/clock.js';
import { randomToken } from '../base/random.js';
import type { Runtime } from '../telemetry/runtime.js';
import { isValidName, type Name, under } from '../wire/name.js';
import { CLASS_IN, Type } from '../wire/protocol.js';
import type { Protocol } from '../wire/query.js';
import { Attempt } from './attempt.js';
import type { Upstream } from './upstream.js';

const PROBE_TIMEOUT_MS = 2000;
const MIN_GAP_MS = 5000;
const RECHECK_MS = 10_000;

interface Probe {
  readonly upstream: Upstream;
  onReturn(): void;
}

/** The probes in flight, by name. They are shared, since a probe may come back through another listener. */
export type LoopProbes = Map<Name, Probe>;

/** Finds the upstreams of one zone that send our queries back to us, by asking each for a name that only we know. */
export class LoopGuard {
  readonly looping = new Set<Upstream>();
  private readonly probedAt = new WeakMap<Upstream, number>();
  private readonly timers = new Map<Upstream, Cancel>();

  constructor(
    private readonly zone: Name,
    private readonly protocol: Protocol,
    private readonly probes: LoopProbes,
    private readonly runtime: Runtime,
  ) {}

  /** An upstream that was probed a moment ago is not probed again. */
  probe(upstream: Upstream): void {
    const { clock, log } = this.runtime;
    const name = under(this.zone, `${randomToken()}.${randomToken()}`);
    if (clock.now() < (this.probedAt.get(upstream) ?? -MIN_GAP_MS) + MIN_GAP_MS || !isValidName(name)) return;
    this.probedAt.set(upstream, clock.now());
    let returned = false;
    this.probes.set(name, {
      upstream,
      onReturn: () => {
        returned = true;
        if (this.looping.has(upstream)) return;
        this.looping.add(upstream);
        log.error(
          `forwarding loop in zone ${this.zone}: ${upstream.label} sends our queries back to us, so it is not used. Point it, or us, at another server`,
        );
      },
    });
    const finish = (answered: boolean): void => {
      this.stop(upstream);
      if (answered && !returned && this.looping.delete(upstream))
        log.info(`the loop through ${upstream.label} is gone`);
      if (this.looping.has(upstream))
        this.timers.set(
          upstream,
          clock.after(RECHECK_MS, () => this.probe(upstream)),
        );
    };
    const request = { question: { name, type: Type.HINFO, class: CLASS_IN }, edns: false };
    const plan = { request, protocol: upstream.server.tls ? 'tcp' : this.protocol, repeat: 0, budget: { spent: 0 } };
    const asked = new Attempt(plan, upstream, (result) => finish(!(result instanceof Error)));
    const cancelTimer = clock.after(PROBE_TIMEOUT_MS, () => finish(false));
    this.stop(upstream);
    this.timers.set(upstream, () => {
      cancelTimer();
      asked.cancel();
      this.probes.delete(name);
    });
  }

  forget(upstream: Upstream): void {
    this.stop(upstream);
    this.looping.delete(upstream);
  }

  private stop(upstream: Upstream): void {
    this.timers.get(upstream)?.();
    this.timers.delete(upstream);
  }
}

/**
 * Whether this name is a probe that is about to be sent round again. A probe that merely passes through, as when
 * cluster DNS asks the node listener, is no loop.
 */
export function isReturningProbe(probes: LoopProbes, name: Name, next: readonly Upstream[]): boolean {
  const probe = probes.get(name);
  if (!probe || !next.some(({ label }) => label === probe.upstream.label)) return false;
  probe.onReturn();
  return true;
}
