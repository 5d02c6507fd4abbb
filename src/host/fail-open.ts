import { type Endpoint, familyOf, formatEndpoint } from '../base/address.js';
import { Timer } from '../base/clock.js';
import { OperatorError } from '../base/errors.js';
import type { NativeSockets } from '../base/native.js';
import { serial } from '../base/serial.js';
import type { PodNames } from '../pods/pod-names.js';
import type { UdpListener, UdpWatcher } from '../server/udp-listener.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { Name } from '../wire/name.js';
import { type DesiredHost, decideHost, type HostMode, type PlannedListener } from './decide.js';
import { iptablesKeeper } from './iptables/iptables-keeper.js';
import { describeIpvsClash, IPVS_ADVICE } from './ipvs.js';
import { fallbackAsker } from './judge/ask-fallback.js';
import { Judge, type Probes } from './judge/judge.js';
import { SelfTest } from './judge/self-test.js';
import { HostKeeper, type HostOptions } from './keeper.js';
import { kernelOf } from './kernel.js';
import { Lease, type LeaseTerm } from './lease.js';
import { newAgentName } from './presence.js';
import { runCommand } from './run.js';
import { exportHostMetrics, factsOf, type HostFault, type HostStatus, statusOfHost } from './status.js';
import { addressesOf, type DesiredRule, gatedBy, NO_FINDINGS, sameListener } from './table/installed-rules.js';
import { PROBE_PORT } from './table/rules/to-agent.js';

export interface HostSocket {
  readonly endpoint: Endpoint;
  readonly udp: Pick<UdpListener, 'sendToSelf' | 'isRefused'>;
}

interface FailOpenSettings {
  readonly clusterDomain: Name;
  readonly nodeService?: boolean | undefined;
  /** How often to look after NodeLocal DNSCache's iptables rules, if at all. */
  readonly iptables?: { readonly periodMs: number } | undefined;
}

/** What failing open needs to know of the agent. */
export interface Agent {
  /** Whether our answers would be of any use now. */
  canAnswer(): boolean;
  pods(): PodNames | undefined;
}

const CHECK_MS = 4000;
/** While the table has a gate, a new pod is let through within this time. */
const POD_WATCH_MS = 500;
/** Pods can cause calls and refusals, and a check may start nft, so those get a check no more often than this. */
const EARLY_CHECK_MS = 1000;

/** The agent's side of failing open. Each check reads the host, decides what it should be, and applies that. */
export class FailOpen implements UdpWatcher {
  private readonly keeper: HostKeeper;
  private readonly lease: Lease;
  private readonly selfTest: SelfTest;
  private readonly probes: Probes;
  /** The judge starts from what the table says, so it exists from the first check on. */
  private judge: Judge | undefined;
  private readonly syncIptables: (() => Promise<void>) | undefined;
  private readonly iptablesTimer = new Timer(this.runtime.clock);
  private readonly checks = new Timer(this.runtime.clock);
  private readonly earlyCheck = new Timer(this.runtime.clock);
  private readonly podWatch = new Timer(this.runtime.clock);
  /** The gate was last given the pods after this many changes. */
  private podChanges: number | undefined;
  private earlyCheckAt = Number.NEGATIVE_INFINITY;
  private planned: readonly PlannedListener[] = [];
  private mode: HostMode = 'unconfigured';
  private sockets: readonly HostSocket[] = [];
  private announced: readonly string[] = [];
  private isReleased = false;

  constructor(
    private readonly options: HostOptions,
    { clusterDomain, nodeService = false, iptables }: FailOpenSettings,
    private readonly agent: Agent,
    native: NativeSockets | undefined,
    private readonly runtime: Runtime,
  ) {
    this.probes = {
      ask: fallbackAsker(clusterDomain, runtime.clock),
      isRefused: async (address) => {
        const socket = this.sockets.find(
          (it) => familyOf(it.endpoint.address) === familyOf(address) && this.isPlanned(it),
        );
        return socket?.udp.isRefused({ address, port: PROBE_PORT });
      },
    };
    const name = newAgentName(runtime.clock.wallNow(), nodeService);
    this.keeper = new HostKeeper(name, options, kernelOf(native), runCommand, runtime);
    this.lease = new Lease(agent.canAnswer, () => void this.check(), runtime);
    this.selfTest = new SelfTest(this.probes.ask, (hasRecovered) => this.onSelfTest(hasRecovered), runtime);
    this.syncIptables = iptables && iptablesKeeper(() => this.planned.map(({ listener }) => listener), runtime);
    if (iptables) this.iptablesTimer.repeat(iptables.periodMs, () => void this.syncIptables?.());
    runtime.metrics.onRefresh(async () => this.recount());
    exportHostMetrics(runtime.metrics, () => this.status());
  }

  /** Makes the host match these listeners, and keeps it so. It never rejects. */
  async apply(planned: readonly PlannedListener[], mode: HostMode): Promise<void> {
    this.planned = planned;
    this.mode = mode;
    if (!this.isReleased) this.checks.repeat(CHECK_MS, () => void this.check());
    await this.check();
    if (mode !== 'unconfigured') void this.syncIptables?.();
  }

  /** Throws if the last check showed that queries to these listeners cannot reach us. */
  requireReachable(added: readonly DesiredRule[]): void {
    const { linkFault, ipvs } = this.keeper;
    if (linkFault) throw new OperatorError(`${linkFault}. To serve without touching the host, give --no-host-setup`);
    const taken = addressesOf(added).find((address) => ipvs.addresses.includes(address));
    if (taken) throw new OperatorError(`${describeIpvsClash(taken)}; ${IPVS_ADVICE}`);
  }

  /** Names the open sockets. Resolves when the kernel no longer gives queries to any other. */
  holdLeaseFor(sockets: readonly HostSocket[]): Promise<void> {
    this.sockets = sockets;
    return this.updateLease();
  }

  onCall(): void {
    // Without our rules nothing drops the lease's byte, so its arrival is no call.
    if (!this.keeper.table.listing) return;
    this.judge?.noteCall();
    // While pods are blocked, the regular checks look at them.
    if (this.judge?.blocked.paths.length === 0) this.checkEarly();
  }

  onRefused(endpoint: Endpoint, client: string): void {
    if (this.isPlanned({ endpoint }) && this.judge?.noteRefusal(endpoint, client)) this.checkEarly();
  }

  /** An outage of the fallback does not make the agent unready, because the cache is then all that pods have. */
  whyNotReady(): Record<HostFault, string | undefined> {
    const { linkFault, rulesFault, ipvs } = this.keeper;
    const lacksLease = this.mode === 'serve' && this.decide().leased.length > 0 && !this.lease.held;
    return {
      rules: rulesFault,
      link: linkFault,
      lease: lacksLease && !linkFault ? 'the lease is not held' : undefined,
      ipvs: ipvs.addresses.map(describeIpvsClash).at(0),
      blocked: this.judge?.blocked.allCutOff
        ? 'pods get answers neither from the agent nor from a fallback'
        : undefined,
    };
  }

  status(): HostStatus {
    return statusOfHost(this.keeper, {
      planned: this.planned,
      leaseHeld: this.lease.held && (this.keeper.table.listing !== undefined || !this.options.manageRules),
      selfTests: this.selfTest.results,
      findings: this.judge?.findings ?? NO_FINDINGS,
      podsBlocked: (this.judge?.blocked.paths.length ?? 0) > 0,
    });
  }

  /** Some pods wait for an agent, and are never diverted. */
  get hasGate(): boolean {
    return gatedBy(this.decide().rules).length > 0;
  }

  get leaseTerm(): LeaseTerm | undefined {
    return this.lease.term;
  }

  /** The packets that took the fallback for want of an agent, as last counted. It is undefined without our table. */
  get unseenPackets(): number | undefined {
    const { listing, missing } = this.keeper.table;
    return listing && !missing.includes('counters') ? listing.packets.diverted - listing.packets.blocked : undefined;
  }

  /** Without the add-on, the table's counters stay those of the last check. */
  recount(): void {
    this.keeper.table.recount();
  }

  /** Reads the counters now, even if that takes nft. */
  async countNow(): Promise<void> {
    await this.check();
    this.recount();
  }

  /** Stops renewing the lease, and resolves once the kernel has noticed. The link and the rules stay. */
  async release(): Promise<void> {
    this.isReleased = true;
    for (const timer of [this.iptablesTimer, this.checks, this.earlyCheck, this.podWatch]) timer.clear();
    await Promise.all([this.check(), this.holdLeaseFor([])]);
    this.judge?.close();
    this.keeper.close();
  }

  private readonly check = serial(async () => {
    if (this.isReleased) return;
    const { keeper, selfTest, options, runtime } = this;
    await keeper.read(this.planned);
    if (!this.judge) await selfTest.lookFirst(keeper.table.installed);
    this.judge ??= new Judge(keeper.table, this.probes, () => void this.check(), runCommand, runtime);
    if (await keeper.apply(this.decide().rules, this.judge.findings, this.podsForGate())) {
      // The lease may have gone with the old table.
      this.lease.renew();
      selfTest.makeDue();
    }
    void this.updateLease();
    selfTest.runIfDue(keeper.table.installed, this.mode !== 'serve' || this.judge.blocked.paths.length > 0);
    // Until a socket is open the start is under way, and the plan may be only a guess.
    if (this.sockets.length > 0) await this.judge.look(selfTest.results);
    if (options.manageRules && (this.mode !== 'unconfigured' || this.sockets.length > 0)) this.announce();
  });

  /** No query may come to have the pods' files read, so they are watched for as long as there is a gate. */
  private podsForGate(): PodNames['addresses'] {
    const pods = this.agent.pods();
    if (!pods || !this.hasGate || this.isReleased) return void this.podWatch.clear();
    this.podWatch.repeat(POD_WATCH_MS, async () => {
      await pods.refresh();
      if (pods.changes !== this.podChanges) await this.check();
    });
    this.podChanges = pods.changes;
    return pods.addresses;
  }

  private decide(): DesiredHost {
    const { planned, mode, keeper, selfTest } = this;
    const { installed } = keeper.table;
    return decideHost({ planned, mode, installed, ipvs: keeper.ipvs.addresses, selfTests: selfTest.results });
  }

  private isPlanned({ endpoint }: Pick<HostSocket, 'endpoint'>): boolean {
    return this.planned.some((rule) => sameListener(rule, { listener: endpoint }));
  }

  private updateLease(): Promise<void> {
    const leased = this.decide().leased.map(formatEndpoint);
    const holders = this.sockets.filter(({ endpoint }) => leased.includes(formatEndpoint(endpoint)));
    return this.lease.holdFor(holders.map(({ udp }) => udp));
  }

  private onSelfTest(hasRecovered: boolean): void {
    if (hasRecovered) this.judge?.noteRecovery();
    void this.check();
  }

  private checkEarly(): void {
    const { clock } = this.runtime;
    if (this.earlyCheck.isSet || this.isReleased) return;
    this.earlyCheck.set(Math.max(0, this.earlyCheckAt + EARLY_CHECK_MS - clock.now()), () => {
      this.earlyCheckAt = clock.now();
      void this.check();
    });
  }

  /** Logs each fact about failing open when it becomes true. */
  private announce(): void {
    const facts = factsOf(this.status());
    for (const [level, fact] of facts) if (!this.announced.includes(fact)) this.runtime.log.write(level, fact);
    this.announced = facts.map(([, fact]) => fact);
  }
}
