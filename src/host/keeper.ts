import { type Cancel, within } from '../base/clock.js';
import { messageOf } from '../base/errors.js';
import { serial } from '../base/serial.js';
import type { Runtime } from '../telemetry/runtime.js';
import { IpvsWatch } from './ipvs.js';
import { applyLinkPlan, areLocal, isUp, planLink, readLinks } from './link.js';
import { announce, newAgentName } from './presence.js';
import type { Run } from './run.js';
import { addressesOf, type DesiredRule, type InstalledRule } from './table/installed-rules.js';
import type { RuleOptions } from './table/rules/vocabulary.js';
import { forgetBlockedClients } from './table/table.js';
import { TableKeeper } from './table/table-keeper.js';

export interface HostOptions extends RuleOptions {
  readonly link: string;
  readonly manageLink: boolean;
  readonly manageRules: boolean;
}

export interface KeeperHooks {
  /** The keeper asks for the rules at every check, since the fallbacks change with the cluster and the upstreams. */
  desired(installed: readonly InstalledRule[]): readonly DesiredRule[];
  /** The lease, and the kernel's record of silent fallbacks, may have gone with the old rules. */
  onRulesApplied(): void;
  onChecked(): void;
  /** The generation differs after any change to any table. It is undefined if that cannot be told. */
  rulesGeneration(): number | undefined;
}

const CHECK_MS = 4000;
/** A link that is down still serves its IPv4 addresses, so this check, which starts a process, can be rare. */
const LINK_STATE_MS = 30_000;
/** A slow nft delays a scrape by no more than this. */
const RECOUNT_WAIT_MS = 500;

/** Keeps the link and the table as desired, and repairs them when something else changes them. */
export class HostKeeper {
  readonly table: TableKeeper;
  rulesFault: string | undefined;
  linkFault: string | undefined;
  /** The watch knows which of the desired addresses are left to IPVS. */
  readonly ipvs: IpvsWatch;
  /** This process made the link, and did not adopt it. */
  createdLink = false;
  private readonly stops: Cancel[];
  /** The addresses that have been desired or have had rules. Once neither holds, they are taken off the link. */
  private ruled: readonly string[] = [];
  /** The addresses that were in place after the last check; undefined before the first. */
  private placed: string | undefined;
  private linkSeenAt = Number.NEGATIVE_INFINITY;
  private closed = false;

  constructor(
    private readonly options: HostOptions,
    private readonly hooks: KeeperHooks,
    private readonly run: Run,
    private readonly runtime: Runtime,
  ) {
    const agent = newAgentName(runtime.clock.wallNow());
    this.table = new TableKeeper(agent, options, () => hooks.rulesGeneration(), run, runtime);
    this.ipvs = new IpvsWatch(run, runtime.clock);
    this.stops = [announce(agent), runtime.clock.every(CHECK_MS, () => void this.reconcile())];
  }

  /** A check never rejects: its faults are logged, and kept in `rulesFault` and `linkFault`. */
  readonly reconcile = serial(async () => {
    if (this.closed) return;
    const { table, options } = this;
    const unreadable = options.manageRules ? await table.read().catch(messageOf) : undefined;
    const desired = await this.withoutIpvsAddresses(this.hooks.desired(table.installed));
    this.ruled = [...new Set([...this.ruled, ...addressesOf(table.installed)])];
    // Rules come first, so that from the moment an address exists its queries have somewhere to go.
    const fault = unreadable ?? (options.manageRules ? await this.reconcileRules(desired).catch(messageOf) : undefined);
    this.report('rulesFault', fault ? `no firewall rules are in place: ${fault}` : undefined);
    if (options.manageLink) {
      await this.reconcileLink(addressesOf(desired)).then(
        () => this.report('linkFault', undefined),
        (error) => this.report('linkFault', `cannot set up the link ${options.link}: ${messageOf(error)}`),
      );
    }
    this.hooks.onChecked();
  });

  /** Brings the table's counters up to date. However often it is called, nft runs once in a check's period. */
  async recount(): Promise<void> {
    if (this.table.expire(CHECK_MS)) await within(this.runtime.clock, RECOUNT_WAIT_MS, this.reconcile());
  }

  /** Leaves the link and the rules in place, because they keep DNS working until the next agent starts. */
  async close(): Promise<void> {
    this.closed = true;
    await this.reconcile();
    for (const stop of this.stops) stop();
  }

  /** kube-proxy may start after us, as it does after a reboot, so this is asked at every check. */
  private async withoutIpvsAddresses(desired: readonly DesiredRule[]): Promise<readonly DesiredRule[]> {
    if (this.options.manageLink) await this.ipvs.check(addressesOf(desired));
    return desired.filter(({ listener }) => !this.ipvs.addresses.includes(listener.address));
  }

  private async reconcileRules(desired: readonly DesiredRule[]): Promise<void> {
    const change = await this.table.write(desired, () => this.hooks.onRulesApplied());
    if (change === 'repaired') this.countRepair('rules');
  }

  private async reconcileLink(addresses: readonly string[]): Promise<void> {
    const { run, runtime, table } = this;
    const name = this.options.link;
    const kept = [...addresses, ...addressesOf(table.installed)];
    const obsolete = this.ruled.filter((address) => !kept.includes(address));
    const isDue = runtime.clock.now() - this.linkSeenAt >= LINK_STATE_MS;
    if (isDue) this.linkSeenAt = runtime.clock.now();
    if (obsolete.length > 0 || !(await areLocal(addresses)) || (isDue && (await isUp(run, name)) === false)) {
      const links = await readLinks(run);
      const plan = planLink(links, { name, addresses, obsolete });
      const isRepair = plan.length > 0 && this.placed === addresses.join() && obsolete.length === 0;
      if (isRepair) this.countRepair('link');
      this.createdLink ||= this.placed === undefined && !links.some((link) => link.name === name);
      await applyLinkPlan(run, plan);
      // Packets to an address that was gone, or that IPVS had taken, say nothing about the clients that sent them.
      if (plan.length > 0 && this.placed !== undefined && this.options.manageRules)
        await forgetBlockedClients(run, addresses);
    }
    this.ruled = addresses;
    this.placed = addresses.join();
  }

  private countRepair(part: 'rules' | 'link'): void {
    const { metrics, log } = this.runtime;
    metrics.counter(
      'neardns_host_repairs_total',
      'Times that the link or the rules had been changed and were restored.',
      { part },
    ).value++;
    log.limited('WARNING', 'host repairs', () => `something has changed our ${part}; repairing`);
  }

  private report(field: 'rulesFault' | 'linkFault', fault: string | undefined): void {
    const { metrics, log } = this.runtime;
    if (fault !== undefined)
      metrics.counter('neardns_host_errors_total', 'Failed attempts to set up the link or the rules.').value++;
    if (fault !== undefined && fault !== this[field]) log.error(fault);
    this[field] = fault;
  }
}
