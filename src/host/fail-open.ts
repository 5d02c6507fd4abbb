import { type Endpoint, formatEndpoint } from '../base/address.js';
import { Timer } from '../base/clock.js';
import { messageOf, OperatorError } from '../base/errors.js';
import type { NativeSockets } from '../base/native.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { Name } from '../wire/name.js';
import { iptablesKeeper } from './iptables/iptables-keeper.js';
import { describeIpvsClash, IPVS_ADVICE } from './ipvs.js';
import { HostKeeper, type HostOptions, type KeeperHooks } from './keeper.js';
import { Lease, type LeaseHolder } from './lease.js';
import { runCommand } from './run.js';
import { SelfTest } from './self-test.js';
import { exportHostMetrics, factsOf, type HostFault, type HostStatus, type ListenerProtection } from './status.js';
import {
  addressesOf,
  type DesiredRule,
  type InstalledRule,
  sameListener,
  withoutRepeats,
} from './table/installed-rules.js';
import { PacketWatch } from './table/packet-watch.js';
import { describeMissing } from './table/rules/features.js';
import { tearDown } from './teardown/teardown.js';

export interface PlannedListener extends DesiredRule {
  readonly obstacle: string | undefined;
}

/**
 * The host's mode says when the agent takes queries from the kernel.
 * - `serve`: the agent answers whenever it can.
 * - `relay`: it answers only on listeners whose fallback has not been shown to work.
 * - `unconfigured`: it has no usable configuration, so it also keeps whatever rules an earlier agent left.
 */
export type HostMode = 'serve' | 'relay' | 'unconfigured';

interface FailOpenSettings {
  readonly clusterDomain: Name;
  /** How often to look after NodeLocal DNSCache's iptables rules, if at all. */
  readonly iptables?: { readonly periodMs: number } | undefined;
}

/** The agent's side of failing open: the link and rules, the lease, and tests of the fallback path. */
export class FailOpen {
  private readonly keeper: HostKeeper;
  private readonly lease: Lease;
  private readonly selfTest: SelfTest;
  private readonly packets: PacketWatch;
  private readonly syncIptables: (() => Promise<void>) | undefined;
  private readonly iptablesTimer = new Timer(this.runtime.clock);
  private plan: () => readonly PlannedListener[] = () => [];
  private mode: HostMode = 'unconfigured';
  private sockets: readonly { endpoint: Endpoint; udp: LeaseHolder }[] = [];
  private announced: readonly string[] = [];

  constructor(
    private readonly options: HostOptions,
    { clusterDomain, iptables }: FailOpenSettings,
    canAnswer: () => boolean,
    native: NativeSockets | undefined,
    private readonly runtime: Runtime,
  ) {
    const hooks: KeeperHooks = {
      desired: (installed) => this.desired(installed),
      onRulesApplied: () => {
        this.lease.renew();
        this.selfTest.makeDue();
      },
      onChecked: () => this.afterCheck(),
      rulesGeneration() {
        const result = native?.rulesGeneration() ?? -1;
        return result < 0 ? undefined : result;
      },
    };
    this.keeper = new HostKeeper(options, hooks, runCommand, runtime);
    this.lease = new Lease(canAnswer, () => void this.keeper.reconcile(), runtime);
    this.selfTest = new SelfTest(clusterDomain, () => void this.updateLease(), runtime);
    this.packets = new PacketWatch(runtime);
    this.syncIptables = iptables && iptablesKeeper(() => this.plan().map(({ listener }) => listener), runtime);
    if (iptables) this.iptablesTimer.repeat(iptables.periodMs, () => void this.syncIptables?.());
    runtime.metrics.onRefresh(() => this.keeper.recount());
    exportHostMetrics(runtime.metrics, () => this.status());
  }

  /** Makes the host match a plan, which is asked again at every check. It never rejects. */
  async apply(plan: () => readonly PlannedListener[], mode: HostMode): Promise<void> {
    this.plan = plan;
    this.mode = mode;
    await this.keeper.reconcile();
    if (mode !== 'unconfigured') void this.syncIptables?.();
  }

  /** Throws if the last check showed that queries to these listeners cannot reach us. */
  requireReachable(added: readonly DesiredRule[]): void {
    const { linkFault, ipvs } = this.keeper;
    if (linkFault) throw new OperatorError(`${linkFault}. To serve without touching the host, give --no-host-setup`);
    const taken = addressesOf(added).find((address) => ipvs.addresses.includes(address));
    if (taken) throw new OperatorError(`${describeIpvsClash(taken)}; ${IPVS_ADVICE}`);
  }

  /** Asks the plan again now, without waiting for the next check. */
  recheck(): Promise<void> {
    return this.keeper.reconcile();
  }

  /** Names the open sockets. Resolves when the kernel no longer gives queries to any other. */
  holdLeaseFor(sockets: readonly { endpoint: Endpoint; udp: LeaseHolder }[]): Promise<void> {
    this.sockets = sockets;
    return this.updateLease();
  }

  /** An outage of the fallback does not make the agent unready, because the cache is then all that pods have. */
  whyNotReady(): Record<HostFault, string | undefined> {
    const { linkFault, rulesFault, ipvs } = this.keeper;
    const lacksLease = this.mode === 'serve' && this.listenersToAnswer().length > 0 && !this.lease.held;
    return {
      rules: rulesFault,
      link: linkFault,
      lease: lacksLease && !linkFault ? 'the lease is not held' : undefined,
      ipvs: ipvs.addresses.map(describeIpvsClash).at(0),
      blocked: this.packets.allCutOff ? "pods' queries reach neither the agent nor a fallback" : undefined,
    };
  }

  status(): HostStatus {
    const { rulesFault, linkFault, table } = this.keeper;
    const { limited, diverted, blocked, overflow } = this.packets.counts;
    return {
      leaseHeld: this.lease.held && (table.listing !== undefined || !this.options.manageRules),
      notrack: this.options.notrack && !table.missing.includes('notrack'),
      rulesFault,
      linkFault,
      missingFeatures: table.missing.map((feature) => ({ feature, description: describeMissing(feature) })),
      podsBlocked: this.packets.someBlocked,
      limitedPackets: limited,
      divertedPackets: diverted,
      blockedPackets: blocked,
      overflowPackets: overflow,
      listeners: this.plan().map((planned) => this.protectionOf(planned)),
    };
  }

  /** Stops renewing the lease, and resolves once the kernel has noticed. The link and the rules stay. */
  async release(): Promise<void> {
    this.iptablesTimer.clear();
    // While the lease runs out, one more test shows the kernel which fallbacks are silent now.
    this.selfTest.makeDue();
    void this.selfTest.runIfDue(this.keeper.table.installed);
    await Promise.all([this.keeper.close(), this.holdLeaseFor([])]);
  }

  /** Removes what this process made before its first start failed, but not what pods may already rely on. */
  async undo(): Promise<void> {
    await this.release();
    const { createdLink, table } = this.keeper;
    if (!table.created && !(createdLink && !table.listing)) return;
    const removal = { link: createdLink ? this.options.link : undefined, table: table.created };
    await tearDown(runCommand, removal).catch((error) => this.runtime.log.error(messageOf(error)));
  }

  private desired(installed: readonly InstalledRule[]): readonly DesiredRule[] {
    const planned = this.plan();
    if (this.mode !== 'unconfigured') return planned;
    return withoutRepeats<DesiredRule>([
      ...planned.filter(({ fallbacks }) => fallbacks.length > 0),
      ...installed,
      ...planned,
    ]);
  }

  private installedFor({ listener }: DesiredRule): DesiredRule {
    return this.keeper.table.installed.find((rule) => sameListener(rule, { listener })) ?? { listener, fallbacks: [] };
  }

  private listenersToAnswer(): DesiredRule[] {
    return this.plan()
      .filter(({ listener }) => !this.keeper.ipvs.addresses.includes(listener.address))
      .filter((planned) => this.mode === 'serve' || this.selfTest.resultFor(this.installedFor(planned)) !== 'ok');
  }

  private updateLease(): Promise<void> {
    const listeners = this.listenersToAnswer();
    const holders = this.sockets.filter(({ endpoint }) =>
      listeners.some((it) => sameListener(it, { listener: endpoint })),
    );
    return this.lease.holdFor(holders.map(({ udp }) => udp));
  }

  private afterCheck(): void {
    const { listing, installed } = this.keeper.table;
    if (listing) this.packets.update(listing.packets);
    void this.updateLease();
    void this.selfTest.runIfDue(installed);
    // Until the configuration has been read, the plan is only a guess, and is not worth a line in the log.
    if (this.options.manageRules && (this.mode !== 'unconfigured' || this.sockets.length > 0)) this.announce();
  }

  private protectionOf(planned: PlannedListener): ListenerProtection {
    const { listener, fallbacks } = this.installedFor(planned);
    return {
      listener: formatEndpoint(listener),
      fallback: fallbacks.map(formatEndpoint).at(0),
      fallbacks: fallbacks.map((fallback) => ({
        address: formatEndpoint(fallback),
        selfTest: this.selfTest.resultFor({ listener, fallbacks: [fallback] }),
      })),
      obstacle: fallbacks.length > 0 ? undefined : this.obstacleOf(planned),
      selfTest: this.selfTest.resultFor({ listener, fallbacks }),
    };
  }

  private obstacleOf({ listener, obstacle }: PlannedListener): string {
    const { ipvs, table, rulesFault } = this.keeper;
    if (ipvs.addresses.includes(listener.address)) return `${describeIpvsClash(listener.address)}; ${IPVS_ADVICE}`;
    if (table.missing.includes('zones')) return describeMissing('zones');
    return obstacle ?? rulesFault ?? 'the rules are not in place';
  }

  /** Logs each fact about failing open when it becomes true. */
  private announce(): void {
    const facts = factsOf(this.status());
    for (const [level, fact] of facts) if (!this.announced.includes(fact)) this.runtime.log.write(level, fact);
    this.announced = facts.map(([, fact]) => fact);
  }
}
