import { type Cancel, within } from '../base/clock.js';
import { messageOf } from '../base/errors.js';
import { serial } from '../base/serial.js';
import type { Runtime } from '../telemetry/runtime.js';
import { type Claim, parseClaims, sameListener } from './claims.js';
import { applyLinkPlan, planLink, readLinks, refuseIpvsTakeover, seemsToHave } from './link.js';
import { announce, livingAmong, newAgentName } from './presence.js';
import { type RuleOptions, renderRuleset } from './ruleset.js';
import type { Run } from './run.js';
import { applyScript, hasForeignChains, listTable, type TableListing } from './table.js';

export type Wish = Omit<Claim, 'agent'>;

export interface HostOptions extends RuleOptions {
  readonly link: string;
  readonly manageLink: boolean;
  readonly manageRules: boolean;
}

export interface KeeperHooks {
  /** Asked at every check, since the best fallback changes with the upstreams. */
  wishes(): readonly Wish[];
  /** The lease may have gone with the old rules. */
  onRulesApplied(): void;
  /** Differs after any change to any table. Undefined if that cannot be told. */
  rulesGeneration(): number | undefined;
}

const CHECK_MS = 4000;
/** A slow nft delays a scrape by no more than this. */
const RECOUNT_WAIT_MS = 500;
/** After a kernel has refused the full rules, they are tried again this rarely. */
const RETRY_FULL_RULES_MS = 60_000;

const addressesOf = (claims: readonly Wish[]): string[] => [...new Set(claims.map(({ listener }) => listener.address))];

/** Keeps the link and the table as they are wished, and repairs them when something else changes them. */
export class HostKeeper {
  /** What is in the kernel, as last seen. */
  listing: TableListing | undefined;
  claims: readonly Claim[] = [];
  /** Why there are no rules, or only plain ones. */
  rulesFault: string | undefined;
  linkFault: string | undefined;
  /** What this process made, rather than adopted. */
  readonly created = { link: false, table: false };
  private readonly agent: string;
  private readonly stops: Cancel[];
  /** Claims of older agents that still run. They are remembered, so that they survive the table's deletion. */
  private adopted: readonly Claim[] = [];
  private obsolete: readonly string[] = [];
  private applied: { script: string; rules: string | undefined; at: number } | undefined;
  /** The addresses that were in place after the last check; undefined before the first. */
  private placed: string | undefined;
  /** When `listing` was read. */
  private listed: { generation: number | undefined; at: number } | undefined;
  private closed = false;

  constructor(
    private readonly options: HostOptions,
    private readonly hooks: KeeperHooks,
    private readonly run: Run,
    private readonly runtime: Runtime,
  ) {
    this.agent = newAgentName(runtime.clock.wallNow());
    this.stops = [announce(this.agent), runtime.clock.every(CHECK_MS, () => void this.reconcile())];
  }

  /** Throws if these addresses can never be served on this node. */
  async checkFeasible(wishes: readonly Wish[]): Promise<void> {
    if (!this.options.manageLink || addressesOf(wishes).every((address) => address.startsWith('169.254.'))) return;
    refuseIpvsTakeover(await readLinks(this.run), addressesOf(wishes));
  }

  /** Never rejects: faults are logged, and kept in `rulesFault` and `linkFault`. */
  readonly reconcile = serial(async () => {
    if (this.closed) return;
    const wishes = this.hooks.wishes();
    // Rules first: from the moment an address exists, its queries have somewhere to go.
    if (this.options.manageRules) {
      await this.reconcileRules(wishes).catch((error) =>
        this.report('rulesFault', `no firewall rules are in place: ${messageOf(error)}`),
      );
    }
    if (this.options.manageLink) {
      await this.reconcileLink(wishes).then(
        () => this.report('linkFault', undefined),
        (error) => this.report('linkFault', `cannot set up the link ${this.options.link}: ${messageOf(error)}`),
      );
    }
  });

  /** Brings the counters in `listing` up to date. However often it is called, nft runs once in a check's period. */
  async recount(): Promise<void> {
    const { clock } = this.runtime;
    if (this.listed?.generation === undefined || clock.now() - this.listed.at < CHECK_MS) return;
    this.listed = undefined;
    await within(clock, RECOUNT_WAIT_MS, this.reconcile());
  }

  /** Leaves everything in place: that is what keeps DNS working until the next agent starts. */
  async close(): Promise<void> {
    this.closed = true;
    await this.reconcile();
    for (const stop of this.stops) stop();
  }

  private async reconcileRules(wishes: readonly Wish[]): Promise<void> {
    await this.readTable();
    const foreign = this.claims.filter(({ agent }) => agent !== this.agent);
    const living = livingAmong([...foreign, ...this.adopted].map(({ agent }) => agent));
    // Of the agents that overlap, only the newest writes, and it writes for all.
    if (this.applied && foreign.some(({ agent }) => agent > this.agent && living.includes(agent))) return;

    const wanted: Claim[] = wishes.map((wish) => ({ ...wish, agent: this.agent }));
    const ownCount = wanted.length;
    for (const claim of [...foreign, ...this.adopted]) {
      if (living.includes(claim.agent) && !wanted.some((other) => sameListener(other, claim))) wanted.push(claim);
    }
    this.adopted = wanted.slice(ownCount);
    const kept = addressesOf(wanted);
    this.obsolete = [...new Set([...this.obsolete, ...addressesOf(this.claims)])].filter(
      (address) => !kept.includes(address),
    );

    const script = renderRuleset(wanted, this.options);
    const { applied, listing } = this;
    const intact = listing !== undefined && listing.rules === applied?.rules;
    const mayRetry =
      this.rulesFault !== undefined && this.runtime.clock.now() - (applied?.at ?? 0) >= RETRY_FULL_RULES_MS;
    if (intact && script === applied?.script && !mayRetry) return;
    if (applied?.rules !== undefined && !intact && foreign.length === 0) this.countRepair('rules');
    this.created.table ||= !applied && !listing;
    await this.applyRules(wanted, listing !== undefined && hasForeignChains(listing));
    this.hooks.onRulesApplied();
    await this.readTable();
    const isOurs = this.claims.some(({ agent }) => agent === this.agent) || ownCount === 0;
    this.applied = { script, rules: isOurs ? this.listing?.rules : undefined, at: this.runtime.clock.now() };
  }

  /** Falls back step by step: a table of another layout must be deleted first, and a kernel may lack a feature. */
  private async applyRules(claims: readonly Claim[], recreate: boolean): Promise<void> {
    const { options, run } = this;
    try {
      await applyScript(run, renderRuleset(claims, options, recreate)).catch(() =>
        applyScript(run, renderRuleset(claims, options, true)),
      );
      this.report('rulesFault', undefined);
    } catch (error) {
      const plain = claims.map((claim) => ({ ...claim, fallback: undefined }));
      await applyScript(run, renderRuleset(plain, options, true)).catch(() =>
        applyScript(run, renderRuleset(plain, { ...options, clientRate: 0 }, true)),
      );
      this.report(
        'rulesFault',
        `this kernel refuses the rules for failing open, so plain NOTRACK rules are used: ${messageOf(error)}`,
      );
    }
  }

  /** Starting nft would be half of what an idle agent costs, so it is skipped while no table has changed. */
  private async readTable(): Promise<void> {
    const generation = this.hooks.rulesGeneration();
    if (generation !== undefined && generation === this.listed?.generation) return;
    this.listing = await listTable(this.run);
    this.claims = parseClaims(this.listing?.rules ?? '');
    this.listed = { generation, at: this.runtime.clock.now() };
  }

  private async reconcileLink(wishes: readonly Wish[]): Promise<void> {
    const addresses = addressesOf(wishes);
    if (this.obsolete.length > 0 || !seemsToHave(addresses)) {
      const name = this.options.link;
      const links = await readLinks(this.run);
      const plan = planLink(links, { name, addresses, obsolete: this.obsolete });
      if (plan.length > 0 && this.placed === addresses.join() && this.obsolete.length === 0) this.countRepair('link');
      this.created.link ||= this.placed === undefined && !links.some((link) => link.name === name);
      await applyLinkPlan(this.run, plan);
    }
    this.obsolete = [];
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
