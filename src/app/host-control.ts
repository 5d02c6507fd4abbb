import { type Endpoint, formatEndpoint } from '../base/address.js';
import type { Cancel } from '../base/clock.js';
import { messageOf, OperatorError } from '../base/errors.js';
import type { NativeSockets } from '../base/native.js';
import { plural } from '../base/text.js';
import { sameListener } from '../host/claims.js';
import { syncIptables } from '../host/iptables.js';
import { HostKeeper, type HostOptions, type KeeperHooks } from '../host/keeper.js';
import { Lease, type LeaseHolder } from '../host/lease.js';
import { SELF_TEST_LABEL } from '../host/ruleset.js';
import { runCommand } from '../host/run.js';
import { tearDown } from '../host/teardown.js';
import type { Reading } from '../telemetry/metrics.js';
import type { Runtime } from '../telemetry/runtime.js';
import { askOnce } from '../upstream/ask-once.js';
import { under } from '../wire/name.js';
import { CLASS_IN, Type } from '../wire/protocol.js';
import type { PlannedListener } from './fallback.js';
import type { Settings } from './settings.js';

export interface ListenerProtection {
  readonly listener: string;
  /** Where the kernel sends its traffic while no agent answers. */
  readonly fallback: string | undefined;
  /** Why it cannot fail open. */
  readonly obstacle: string | undefined;
  /** The last test of the fallback path. */
  readonly selfTest: 'ok' | 'broken' | 'untested';
}

export interface HostStatus {
  readonly leaseHeld: boolean;
  readonly notrack: boolean;
  readonly rulesFault: string | undefined;
  readonly linkFault: string | undefined;
  readonly limitedPackets: number;
  readonly divertedPackets: number;
  readonly listeners: readonly ListenerProtection[];
}

const FIRST_SELF_TEST_MS = 3000;
const SELF_TEST_MS = 30_000;
const SELF_TEST_TIMEOUT_MS = 2000;
const NODE_CACHE_ERROR_TYPES = ['iptables', 'iptables_lock', 'interface_add', 'interface_check', 'configmap'];

/** The agent's side of failing open: the link and rules, the lease, and tests of the fallback path. */
export class HostControl {
  private readonly keeper: HostKeeper;
  private readonly lease: Lease;
  private readonly selfTests = new Map<string, 'ok' | 'broken'>();
  private readonly stops: Cancel[];
  private plan: () => readonly PlannedListener[] = () => [];
  private announced = '';

  /** @param canAnswer Whether our answers would be any use yet. */
  constructor(
    private readonly options: HostOptions,
    private readonly settings: Settings,
    canAnswer: () => boolean,
    native: NativeSockets | undefined,
    private readonly runtime: Runtime,
  ) {
    const { clock } = runtime;
    const hooks: KeeperHooks = {
      wishes: () => this.wishes(),
      onRulesApplied: () => this.lease.renew(),
      rulesGeneration() {
        const result = native?.rulesGeneration() ?? -1;
        return result < 0 ? undefined : result;
      },
    };
    this.keeper = new HostKeeper(options, hooks, runCommand, runtime);
    this.lease = new Lease(canAnswer, () => void this.keeper.reconcile(), runtime);
    const selfTest = (): void => void this.testFallbacks();
    this.stops = [clock.after(FIRST_SELF_TEST_MS, selfTest), clock.every(SELF_TEST_MS, selfTest)];
    if (settings.iptables) this.stops.push(clock.every(settings.iptables.periodMs, () => void this.syncIptables()));
    this.exportMetrics();
  }

  /** Makes the host match a plan, which is asked again at every check. Throws if it can never be served here. */
  async follow(plan: () => readonly PlannedListener[], mustServe: boolean): Promise<void> {
    if (mustServe) await this.keeper.checkFeasible(plan());
    this.plan = plan;
    await this.keeper.reconcile();
    const { linkFault } = this.keeper;
    if (mustServe && linkFault)
      throw new OperatorError(`${linkFault}. To serve without touching the host, give --no-host-setup`);
    void this.syncIptables();
  }

  holdLeaseFor(listeners: readonly { endpoint: Endpoint; udp: LeaseHolder }[]): Promise<void> {
    const planned = this.plan();
    const ruled = listeners.filter(({ endpoint }) =>
      planned.some((wish) => sameListener(wish, { listener: endpoint })),
    );
    return this.lease.holdFor(ruled.map(({ udp }) => udp));
  }

  whyNotReady(serving: boolean): string[] {
    const { linkFault, rulesFault, listing } = this.keeper;
    if (serving) return this.lease.held || this.plan().length === 0 ? [] : [linkFault ?? 'the lease is not held'];
    return [linkFault, listing ? undefined : rulesFault].filter((fault) => fault !== undefined);
  }

  status(): HostStatus {
    const { rulesFault, linkFault, listing, claims } = this.keeper;
    const listeners = this.plan().map((wish): ListenerProtection => {
      const listener = formatEndpoint(wish.listener);
      const fallback = claims.find((claim) => sameListener(claim, wish))?.fallback;
      const obstacle = fallback ? undefined : (wish.obstacle ?? rulesFault ?? 'the rules are not in place');
      return {
        listener,
        fallback: fallback && formatEndpoint(fallback),
        obstacle,
        selfTest: (fallback && this.selfTests.get(listener)) ?? 'untested',
      };
    });
    const { limitedPackets = 0, divertedPackets = 0 } = listing ?? {};
    return {
      leaseHeld: this.lease.held,
      notrack: this.options.notrack,
      rulesFault,
      linkFault,
      limitedPackets,
      divertedPackets,
      listeners,
    };
  }

  /** Stops renewing, and resolves once the kernel has noticed. The link and the rules stay. */
  async release(): Promise<void> {
    for (const stop of this.stops) stop();
    await Promise.all([this.keeper.close(), this.lease.holdFor([])]);
  }

  /** After a failed first start: removes what this process made, but not what pods may already rely on. */
  async undo(): Promise<void> {
    await this.release();
    const { link, table } = this.keeper.created;
    if (!table && !(link && !this.keeper.listing)) return;
    await tearDown(runCommand, { link: link ? this.options.link : undefined, table }).catch((error) =>
      this.runtime.log.error(messageOf(error)),
    );
  }

  private wishes(): readonly PlannedListener[] {
    const planned = this.plan();
    const summary = JSON.stringify(planned);
    if (summary === this.announced || !this.options.manageRules) return planned;
    this.announced = summary;
    for (const { listener, fallback, obstacle } of planned) {
      if (fallback)
        this.runtime.log.info(
          `${formatEndpoint(listener)} falls back to ${formatEndpoint(fallback)} while no agent answers`,
        );
      else
        this.runtime.log.warn(`${formatEndpoint(listener)} cannot fail open, and has plain NOTRACK rules: ${obstacle}`);
    }
    return planned;
  }

  private async testFallbacks(): Promise<void> {
    const { clock, log } = this.runtime;
    const question = { name: under(this.settings.clusterDomain, SELF_TEST_LABEL), type: Type.A, class: CLASS_IN };
    for (const { listener: server, fallback } of this.keeper.claims) {
      if (!fallback) continue;
      const ask = () => askOnce({ server, question, protocol: 'udp', timeoutMs: SELF_TEST_TIMEOUT_MS }, clock);
      // Any reply proves the path. One lost datagram proves nothing.
      const outcome = await ask().then((first) => (first instanceof Error ? ask() : first));
      const key = formatEndpoint(server);
      const wasBroken = this.selfTests.get(key) === 'broken';
      this.selfTests.set(key, outcome instanceof Error ? 'broken' : 'ok');
      if (outcome instanceof Error && !wasBroken)
        log.error(
          `the fallback path from ${key} to ${formatEndpoint(fallback)} is broken: ${outcome.message}. Run "neardns doctor"`,
        );
      if (!(outcome instanceof Error) && wasBroken) log.info(`the fallback path from ${key} works again`);
    }
  }

  private async syncIptables(): Promise<void> {
    if (!this.settings.iptables) return;
    const { log } = this.runtime;
    try {
      const removed = await syncIptables(
        runCommand,
        this.plan().map(({ listener }) => listener),
      );
      if (removed > 0) log.info(`removed ${plural(removed, 'NOTRACK rule')} that an earlier agent left in iptables`);
    } catch (error) {
      this.nodeCacheErrors(/lock/.test(messageOf(error)) ? 'iptables_lock' : 'iptables').value++;
      log.error(`cannot keep the iptables rules: ${messageOf(error)}`);
    }
  }

  private nodeCacheErrors(errortype: string) {
    return this.runtime.metrics.counter('coredns_nodecache_setup_errors_total', 'Failures to set up the node.', {
      errortype,
    });
  }

  private exportMetrics(): void {
    const { metrics } = this.runtime;
    metrics.onRefresh(() => this.keeper.recount());
    const each = (read: (protection: ListenerProtection) => number | undefined) => (): Reading[] =>
      this.status().listeners.flatMap((protection): Reading[] => {
        const value = read(protection);
        return value === undefined ? [] : [[{ listener: protection.listener }, value]];
      });
    metrics.computed('neardns_lease_held', '1 while queries reach this agent rather than the fallback.', () =>
      Number(this.lease.held),
    );
    metrics.computed(
      'neardns_fail_open_available',
      '1 if the kernel has a fallback for this listener.',
      each(({ fallback }) => Number(fallback !== undefined)),
    );
    metrics.computed(
      'neardns_fallback_healthy',
      '1 if the last test of the fallback path got a reply.',
      each(({ selfTest }) => (selfTest === 'untested' ? undefined : Number(selfTest === 'ok'))),
    );
    metrics.computed(
      'neardns_fallback_packets_total',
      'Packets that the kernel sent to the fallback.',
      () => this.keeper.listing?.divertedPackets ?? 0,
    );
    metrics.computed(
      'neardns_rate_limited_packets_total',
      'Packets that the kernel dropped at the limit for one client.',
      () => this.keeper.listing?.limitedPackets ?? 0,
    );
    if (this.settings.iptables) for (const errortype of NODE_CACHE_ERROR_TYPES) this.nodeCacheErrors(errortype);
  }
}
