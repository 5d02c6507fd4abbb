import { type Family, familyOf } from '../../base/address.js';
import { Backoff } from '../../base/backoff.js';
import type { Runtime } from '../../telemetry/runtime.js';
import { pathName, type SelfTestResults } from '../decide.js';
import { type DesiredRule, holdsService, type SourceFinding } from '../table/installed-rules.js';
import { AS_POD } from '../table/rules/sources.js';
import type { AskFallback } from './ask-fallback.js';

const TIMEOUT_MS = 500;
/** A data plane rarely changes, and each test is a few queries in pods' names. */
const PERIOD_MS = 300_000;

const MEANINGS = {
  kept: "diverted queries keep their pods' addresses",
  masqueraded: "diverted queries leave with the node's address, because a reply to a pod's own does not pass our rules",
};

/**
 * Finds out whether diverted queries can keep their pods' addresses, in one address family. The rules give a self-test
 * a pod's address, and its reply comes back to the agent only if netfilter sees the replies to that pod.
 */
export class SourceTest {
  private failures = 0;
  private dueAt = 0;
  private needsPods = true;
  private isRunning = false;
  private readonly pauses = new Backoff(2000, PERIOD_MS);

  /** @param finding Is at first what an earlier agent found. */
  constructor(
    readonly family: Family,
    public finding: SourceFinding | undefined,
    private readonly ask: AskFallback,
    private readonly runtime: Runtime,
  ) {}

  /** The test takes new pods after a failure, because the last ones may have gone or been barred. */
  get wantsPods(): boolean {
    return this.needsPods && this.runtime.clock.now() >= this.dueAt;
  }

  /** @param candidates The addresses of this node's pods, best first. */
  choosePods(candidates: readonly string[], rules: readonly DesiredRule[]): void {
    const servers = rules.flatMap(({ fallbacks }) => fallbacks.map(({ address }) => address));
    const ofFamily = [...new Set(candidates)].filter((address) => familyOf(address) === this.family);
    // A server takes no packet from its own address.
    const others = ofFamily.filter((address) => !servers.includes(address));
    const pods = (others.length > 0 ? others : ofFamily).slice(0, AS_POD.length);
    if (pods.length > 0) this.finding = { pods, result: this.finding?.result ?? 'untested' };
    this.needsPods = false;
  }

  /** Call this once the table has the finding's pods. Tells whether the result has changed. */
  async runIfDue(rules: readonly DesiredRule[], { answered }: SelfTestResults): Promise<boolean> {
    const { finding } = this;
    const { clock, log } = this.runtime;
    const rule = rules.find(
      (it) => familyOf(it.listener.address) === this.family && !it.differentViews && !holdsService(it),
    );
    if (!rule || !finding || this.isRunning || this.needsPods || clock.now() < this.dueAt) return false;
    const working = rule.fallbacks.flatMap((it, index) => (answered.get(pathName(rule.listener, it)) ? index : []));
    if (working.length === 0) return false;

    const ask = (index: string): Promise<boolean> => this.ask(rule.listener, index, TIMEOUT_MS);
    const allAnswer = async (letter: string): Promise<boolean> =>
      (await Promise.all(working.map((index) => ask(`${index}${letter}`)))).every(Boolean);
    this.isRunning = true;
    const outcomes = await Promise.all(finding.pods.map((_, index) => allAnswer(AS_POD[index])));
    const hasPassed = 2 * outcomes.filter(Boolean).length >= outcomes.length;
    // A failure means nothing if the node's own address fails as well.
    const hasFailed = !hasPassed && (await allAnswer(''));
    this.isRunning = false;

    if (hasPassed) this.pauses.reset();
    this.dueAt = clock.now() + (hasPassed ? PERIOD_MS : this.pauses.next());
    this.needsPods = !hasPassed;
    this.failures = hasFailed ? this.failures + 1 : 0;
    const isMasqueraded = hasFailed && (finding.result !== 'kept' || this.failures > 1);
    if (!hasPassed && !isMasqueraded) return false;
    const result = hasPassed ? 'kept' : 'masqueraded';
    this.finding = { ...finding, result };
    if (result !== finding.result) log.info(`over IPv${this.family}, ${MEANINGS[result]}`);
    return result !== finding.result;
  }
}
