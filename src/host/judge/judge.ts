import { type Endpoint, type Family, familyOf } from '../../base/address.js';
import { Timer } from '../../base/clock.js';
import { messageOf } from '../../base/errors.js';
import type { Runtime } from '../../telemetry/runtime.js';
import type { SelfTestResults } from '../decide.js';
import type { Run } from '../run.js';
import { addressesOf, type Findings, parseFindings, sourcesIn } from '../table/installed-rules.js';
import { forgettingScript, type Path, readClients, readMarks, silencingScript } from '../table/marks.js';
import type { TableKeeper } from '../table/table-keeper.js';
import type { AskFallback } from './ask-fallback.js';
import { BlockedPods } from './blocked-pods.js';
import { findLocalPods } from './local-pods.js';
import { SourceTest } from './source-test.js';
import { type IsRefused, Tracking } from './tracking.js';

export interface Probes {
  readonly ask: AskFallback;
  readonly isRefused: IsRefused;
}

/** While a pod is blocked, the judge looks this often for a change to the node's rules. */
const WATCH_MS = 1000;
const MAX_SUSPECTS = 256;

/** Gathers the evidence about the node's pods, and turns it into findings for the rules and marks for the kernel. */
export class Judge {
  readonly blocked: BlockedPods;
  private readonly tracking: Tracking;
  private readonly sources: SourceTest[];
  /** The paths on which a firewall has refused a reply since the last look, by the client's address. */
  private readonly suspects = new Map<string, Path>();
  private readonly watch = new Timer(this.runtime.clock);
  private isCalled = false;
  /** The marks that clients made while no agent ran are forgotten first. */
  private mustForget = true;

  /** The table must have been read. @param onChange Asks for another look, and for the rules to be decided again. */
  constructor(
    private readonly table: TableKeeper,
    private readonly probes: Probes,
    private readonly onChange: () => void,
    private readonly run: Run,
    private readonly runtime: Runtime,
  ) {
    const earlier = parseFindings(table.listing?.rules ?? '');
    this.blocked = new BlockedPods(runtime);
    this.tracking = new Tracking(earlier.trackedFor, probes.isRefused, runtime);
    this.sources = ([4, 6] as const).map(
      (family) => new SourceTest(family, sourcesIn(earlier, family), probes.ask, runtime),
    );
  }

  get findings(): Findings {
    return { sources: this.sources.flatMap(({ finding }) => finding ?? []), trackedFor: this.tracking.pods };
  }

  /** The rules call when they divert a pod from a living agent, and when they see the first pod. */
  noteCall(): void {
    this.isCalled = true;
  }

  /** Tells whether this is news. */
  noteRefusal({ address: server }: Endpoint, client: string): boolean {
    if (this.suspects.has(client) || this.suspects.size >= MAX_SUSPECTS) return false;
    this.suspects.set(client, { client, protocol: 'udp', server });
    return true;
  }

  /** The clients that have left a fallback are to try it again. */
  noteRecovery(): void {
    this.mustForget = true;
  }

  /** Looks at whatever is due. It never rejects, and starts no process while nothing is wrong. */
  async look(selfTests: SelfTestResults): Promise<void> {
    const before = JSON.stringify(this.findings);
    try {
      await this.weighEvidence();
    } catch (error) {
      this.runtime.log.limited('WARNING', 'marks', () => `cannot use the sets of our table: ${messageOf(error)}`);
    }
    await this.retryAfterChange();
    if (this.blocked.paths.length > 0) this.watch.repeat(WATCH_MS, () => this.watchRules());
    else this.watch.clear();
    // A test of the sources needs its pods in the table first.
    if (JSON.stringify(this.findings) !== before) return this.onChange();
    for (const test of this.table.missing.includes('nat') ? [] : this.sources)
      void test.runIfDue(this.table.installed, selfTests).then((hasChanged) => hasChanged && this.onChange());
  }

  close(): void {
    this.watch.clear();
  }

  private get families(): Family[] {
    return [...new Set(addressesOf(this.table.installed).map(familyOf))];
  }

  private get isUntracked(): boolean {
    return this.table.options.notrack && this.tracking.pods.length === 0;
  }

  private async weighEvidence(): Promise<void> {
    const { table, blocked, families, isCalled, mustForget } = this;
    this.isCalled = false;
    this.mustForget = false;
    if (families.length === 0) return;
    if (mustForget) await table.edit(forgettingScript(families));
    await this.weighRefusals();
    const barred = blocked.paths.filter((path) => path.protocol === 'udp' && blocked.strikesOf(path) > 1);
    await this.tracking.retest(
      (pod) => barred.some(({ client }) => client === pod),
      () => readClients(this.run, families),
    );
    for (const test of this.sources) {
      if (!families.includes(test.family) || !(test.wantsPods || (isCalled && !test.finding))) continue;
      const pods = [...(await readClients(this.run, [test.family])), ...(await findLocalPods(this.run, test.family))];
      test.choosePods(pods, table.installed);
    }
    if (isCalled || blocked.paths.length > 0) await this.weighMarks();
  }

  /** One refused reply may be a firewall's reload. If a byte is refused too, tracking is tried first, and then the fallback. */
  private async weighRefusals(): Promise<void> {
    const { tracking, blocked, table } = this;
    const paths = [...this.suspects.values()];
    this.suspects.clear();
    const refusals = await Promise.all(paths.map(({ client }) => this.probes.isRefused(client)));
    const marks = paths.flatMap((path, index) => {
      if (!refusals[index]) return [];
      if (blocked.strikesOf(path) === 0 && (this.isUntracked || tracking.hasJustChanged)) {
        tracking.add(path.client);
        return [];
      }
      return blocked.refuse(path);
    });
    await table.edit(silencingScript(marks));
  }

  private async weighMarks(): Promise<void> {
    const { table, blocked, tracking } = this;
    // The kernel's own mark ends soon enough for a change that came before it is read.
    if (blocked.paths.length === 0) table.takeChange();
    const marks = await readMarks(this.run, this.families);
    await table.read();
    table.recount();
    if (!table.listing) return;
    await table.edit(silencingScript(blocked.update(marks, table.listing.packets, addressesOf(table.installed))));
    // A firewall that drops untracked queries, or a TCP handshake, tells no sender. A byte shows if it is a stateful one.
    for (const path of blocked.paths)
      if (this.isUntracked && blocked.strikesOf(path) === 1 && (await this.probes.isRefused(path.client)))
        tracking.add(path.client);
  }

  private watchRules(): void {
    if (this.table.takeChange()) this.blocked.noteChange();
    if (this.blocked.isRetryDue) this.onChange();
  }

  /** Only a look may end marks, because one that had read them just before would take them for failed retries. */
  private async retryAfterChange(): Promise<void> {
    const ending = this.blocked.takeRetries();
    if (ending.length === 0) return;
    // A table that has gone has no marks to end.
    await this.table.edit(silencingScript(ending)).catch(() => undefined);
    this.onChange();
  }
}
