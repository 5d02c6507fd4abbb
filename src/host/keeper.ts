import type { Cancel } from '../base/clock.js';
import { messageOf } from '../base/errors.js';
import type { PodAddress } from '../pods/pod-names.js';
import type { Runtime } from '../telemetry/runtime.js';
import { IpvsWatch } from './ipvs.js';
import type { Kernel } from './kernel.js';
import { applyLinkPlan, areLocal, isUp, planLink, readLinks } from './link.js';
import { announce } from './presence.js';
import type { Run } from './run.js';
import { addressesOf, type DesiredRule, type Findings } from './table/installed-rules.js';
import type { RuleOptions } from './table/rules/vocabulary.js';
import { TableKeeper } from './table/table-keeper.js';

export interface HostOptions extends RuleOptions {
  readonly link: string;
  readonly manageLink: boolean;
  readonly manageRules: boolean;
}

/** A link that is down still serves its IPv4 addresses, so this check, which starts a process, can be rare. */
const LINK_STATE_MS = 30_000;

/** Keeps the link and the table as desired, and repairs them when something else changes them. */
export class HostKeeper {
  readonly table: TableKeeper;
  rulesFault: string | undefined;
  linkFault: string | undefined;
  /** The watch knows which of the desired addresses are left to IPVS. */
  readonly ipvs: IpvsWatch;
  /** Withdraws this agent's claim to its rules. They stay in place, because they keep DNS working until the next agent starts. */
  readonly close: Cancel;
  private unreadable: string | undefined;
  /** The addresses that have been desired or have had rules. Once neither holds, they are taken off the link. */
  private ruled: readonly string[] = [];
  /** The addresses that were in place after the last check; undefined before the first. */
  private placed: string | undefined;
  /** The links had this generation when ours was last checked in full. Until that changes, nothing is checked. */
  private checkedAsOf: number | undefined;
  private linkSeenAt = Number.NEGATIVE_INFINITY;

  constructor(
    agent: string,
    private readonly options: HostOptions,
    private readonly kernel: Kernel,
    private readonly run: Run,
    private readonly runtime: Runtime,
  ) {
    this.table = new TableKeeper(agent, options, kernel, run, runtime);
    this.ipvs = new IpvsWatch(run, runtime.clock);
    this.close = announce(agent);
  }

  /** Reads the table, and which of its addresses and these planned ones IPVS holds. It never rejects. */
  async read(planned: readonly DesiredRule[]): Promise<void> {
    const { table, options } = this;
    this.unreadable = options.manageRules ? await table.read().then(() => undefined, messageOf) : undefined;
    // kube-proxy may start after us, as it does after a reboot, so this is asked every time.
    if (options.manageLink) await this.ipvs.check(addressesOf([...planned, ...table.installed]));
  }

  /**
   * Call `read` first. Tells whether the table was written. It never rejects: its faults are logged, and kept in
   * `rulesFault` and `linkFault`.
   */
  async apply(desired: readonly DesiredRule[], findings: Findings, pods?: readonly PodAddress[]): Promise<boolean> {
    const { table, options } = this;
    this.ruled = [...new Set([...this.ruled, ...addressesOf(table.installed)])];
    let fault = this.unreadable;
    let change = 'none';
    // Rules come first, so that from the moment an address exists its queries have somewhere to go.
    try {
      if (options.manageRules && !fault) change = await table.write(desired, findings, pods);
    } catch (error) {
      fault = messageOf(error);
    }
    if (change === 'repaired') this.countRepair('rules');
    this.report('rulesFault', fault ? `no firewall rules are in place: ${fault}` : undefined);
    if (options.manageLink) {
      await this.reconcileLink(addressesOf(desired)).then(
        () => this.report('linkFault', undefined),
        (error) => this.report('linkFault', `cannot set up the link ${options.link}: ${messageOf(error)}`),
      );
    }
    return change !== 'none';
  }

  private async reconcileLink(addresses: readonly string[]): Promise<void> {
    const kept = [...addresses, ...addressesOf(this.table.installed)];
    const obsolete = this.ruled.filter((address) => !kept.includes(address));
    const isSame = this.placed === addresses.join() && obsolete.length === 0;
    const generation = this.kernel.linksGeneration();
    if (!isSame || generation === undefined || generation !== this.checkedAsOf) {
      const { run, runtime } = this;
      const name = this.options.link;
      const isDue = runtime.clock.now() - this.linkSeenAt >= LINK_STATE_MS;
      if (isDue) this.linkSeenAt = runtime.clock.now();
      if (obsolete.length > 0 || !(await areLocal(addresses)) || (isDue && (await isUp(run, name)) === false)) {
        const plan = planLink(await readLinks(run), { name, addresses, obsolete });
        if (plan.length > 0 && isSame) this.countRepair('link');
        await applyLinkPlan(run, plan);
      }
      this.checkedAsOf = isDue ? generation : undefined;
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
