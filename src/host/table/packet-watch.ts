import type { Runtime } from '../../telemetry/runtime.js';
import { BLOCKED_MS, type Counter } from './rules/state.js';
import { type PacketCounts, readCounters } from './table.js';

/** A pod that got an answer within this time shows that the node as a whole is not cut off. */
const SERVED_MS = 60_000;

/** Draws conclusions from the table's counters, which may have been counting since before this agent started. */
export class PacketWatch {
  counts: PacketCounts = readCounters('');
  private hasBaseline = false;
  private readonly roseAt: Partial<Record<Counter, number>> = {};

  constructor(private readonly runtime: Runtime) {}

  /** Something keeps some pods' packets from the agent. */
  get someBlocked(): boolean {
    return this.runtime.clock.now() - (this.roseAt.blocked ?? Number.NEGATIVE_INFINITY) < BLOCKED_MS;
  }

  /** Some pods are blocked, and no pod has lately been seen to get an answer by any path. */
  get allCutOff(): boolean {
    const { blocked = 0, reached = Number.NEGATIVE_INFINITY } = this.roseAt;
    return this.someBlocked && blocked - reached > SERVED_MS;
  }

  update(counts: PacketCounts): void {
    const { clock, log } = this.runtime;
    const rose = (counter: Counter): boolean => this.hasBaseline && counts[counter] > this.counts[counter];
    if (rose('blocked') && !this.someBlocked)
      log.warn(
        'a firewall or a route keeps some pods from the agent, so their queries are diverted. Run "neardns doctor"',
      );
    if (rose('overflow'))
      log.limited(
        'WARNING',
        'full sets',
        () => 'a set in our nftables table is full; packets that it could not record went on',
      );
    for (const counter of ['blocked', 'reached'] as const) if (rose(counter)) this.roseAt[counter] = clock.now();
    this.counts = counts;
    this.hasBaseline = true;
  }
}
