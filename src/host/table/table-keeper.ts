import { familyOf } from '../../base/address.js';
import type { PodAddress } from '../../pods/pod-names.js';
import type { Runtime } from '../../telemetry/runtime.js';
import type { Kernel } from '../kernel.js';
import { livingAmong } from '../presence.js';
import { type Run, rethrowUnlessRefused } from '../run.js';
import {
  addressesOf,
  type DesiredRule,
  type Findings,
  gatedBy,
  type InstalledRule,
  parseInstalledRules,
  withoutRepeats,
} from './installed-rules.js';
import type { Feature } from './rules/features.js';
import { openingScript } from './rules/gate.js';
import { type Clearing, renderRuleset } from './rules/ruleset.js';
import type { RuleOptions } from './rules/vocabulary.js';
import { applyScript, countEach, findMissingFeatures, listTable, type TableListing } from './table.js';

/** A module that was missing may since have been installed. */
const RETRY_MISSING_MS = 600_000;

const FULL_SET = 'a set in our nftables table is full; packets that it could not record went on';

/** `repaired` means that someone else had changed the table. */
type Change = 'none' | 'written' | 'repaired';

/** Keeps the nftables table as desired, for this agent and for any older one that still runs. */
export class TableKeeper {
  /** What is in the kernel, as last seen. */
  listing: TableListing | undefined;
  installed: readonly InstalledRule[] = [];
  missing: readonly Feature[] = [];
  /** The rules of older agents that still run. They are remembered, so that they survive the table's deletion. */
  private adopted: readonly InstalledRule[] = [];
  private applied: { script: string; rules: string | undefined; at: number } | undefined;
  /** The script that has last filled the gate's sets. */
  private opened = '';
  /** The generation that the tables would have if only we had changed them. */
  private accountedFor: number | undefined;
  /** The tables had this generation when ours was last listed. */
  private listedAsOf: number | undefined;
  /** Writing the script anew for every check was 5% of an idle agent's CPU. */
  private rendered = { inputs: '', script: '' };
  /** The count outlasts a failed listing, because a full set is what makes nft slow to list the table. */
  private overflow: number | undefined;

  constructor(
    private readonly agent: string,
    readonly options: RuleOptions,
    private readonly kernel: Kernel,
    private readonly run: Run,
    private readonly runtime: Runtime,
  ) {}

  /** Brings the counters up to date, where that needs no nft. Elsewhere every `read` does so. */
  recount(): void {
    const { listing, kernel } = this;
    if (listing) this.take({ ...listing, packets: countEach((name) => kernel.packets(name) ?? listing.packets[name]) });
  }

  /** Starting nft would be half of what an idle agent costs, so it is skipped while no table has changed. */
  async read(): Promise<void> {
    const generation = this.kernel.rulesGeneration();
    if (generation !== undefined && generation === this.listedAsOf) return;
    try {
      this.take(await listTable(this.run));
    } catch (error) {
      this.listing = undefined;
      throw error;
    } finally {
      this.installed = parseInstalledRules(this.listing?.rules ?? '');
    }
    this.listedAsOf = generation;
  }

  private take(listing: TableListing | undefined): void {
    this.listing = listing;
    const overflow = listing?.packets.overflow ?? 0;
    if (overflow > (this.overflow ?? overflow)) this.runtime.log.limited('WARNING', 'full sets', () => FULL_SET);
    this.overflow = overflow;
  }

  /** Tells whether anyone else has changed any table since the last call. */
  takeChange(): boolean {
    const generation = this.kernel.rulesGeneration();
    const hasChanged = generation !== this.accountedFor;
    this.accountedFor = generation;
    return hasChanged;
  }

  /** Applies a script, which is one change of ours. */
  async edit(script: string): Promise<void> {
    if (script === '') return;
    await applyScript(this.run, script);
    if (this.accountedFor !== undefined) this.accountedFor++;
  }

  /** Call `read` first. While the pods are not known, the gate's sets stay as they are. */
  async write(desired: readonly DesiredRule[], findings: Findings, pods?: readonly PodAddress[]): Promise<Change> {
    const { applied, listing, agent, runtime } = this;
    const foreign = this.installed.filter((rule) => rule.agent !== agent);
    const living = livingAmong([...foreign, ...this.adopted].map((rule) => rule.agent));
    // Of the agents that overlap, only the newest writes, and it writes for all.
    if (applied && foreign.some((rule) => rule.agent > agent && living.includes(rule.agent))) return 'none';

    // The table's comments are newer than our memory of them, so they come first.
    this.adopted = withoutRepeats([...foreign, ...this.adopted].filter((rule) => living.includes(rule.agent)));
    const own = desired.map((rule): InstalledRule => ({ ...rule, agent }));
    const rules = withoutRepeats([...own, ...this.adopted]);

    const options = { ...this.options, findings };
    const inputs = JSON.stringify([rules, findings]);
    if (inputs !== this.rendered.inputs) this.rendered = { inputs, script: renderRuleset(rules, options) };
    const { script } = this.rendered;
    const intact = listing !== undefined && listing.rules === applied?.rules;
    const mayRetry = this.missing.length > 0 && runtime.clock.now() - (applied?.at ?? 0) >= RETRY_MISSING_MS;
    const gated = gatedBy(rules);
    const families = new Set(addressesOf(rules).map(familyOf));
    const opening = pods && gated.length > 0 ? openingScript(pods, gated, families) : '';
    if (intact && script === applied?.script && !mayRetry) {
      if (opening !== this.opened) await this.edit(opening);
      this.opened = opening;
      return 'none';
    }
    if (mayRetry) this.missing = await findMissingFeatures(this.run);
    await this.apply(rules, options, opening);
    this.opened = opening;
    await this.read();
    const isOurs = this.installed.some((rule) => rule.agent === agent) || desired.length === 0;
    this.applied = { script, rules: isOurs ? this.listing?.rules : undefined, at: runtime.clock.now() };
    return applied?.rules !== undefined && !intact && foreign.length === 0 ? 'repaired' : 'written';
  }

  private async apply(rules: readonly InstalledRule[], options: RuleOptions, opening: string): Promise<void> {
    const applyWithout = (missing: readonly Feature[], clearing: Clearing) =>
      this.edit(renderRuleset(rules, { ...options, missing }, clearing) + opening);
    // Emptying the table keeps its sets, and with them the lease and the open connections.
    const emptying = { listing: this.listing?.rules ?? '' };
    try {
      await applyWithout(this.missing, emptying);
    } catch {
      const missing = await findMissingFeatures(this.run);
      // If the table holds a set of another shape, it must be made anew.
      await applyWithout(missing, emptying).catch((error) => {
        rethrowUnlessRefused(error);
        return applyWithout(missing, 'recreate');
      });
      // An nft that fails at everything says nothing about the kernel, so this is noted only after a success.
      this.missing = missing;
    }
  }
}
