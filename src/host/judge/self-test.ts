import { formatEndpoint } from '../../base/address.js';
import { sleep, within } from '../../base/clock.js';
import type { Runtime } from '../../telemetry/runtime.js';
import { pathName, resultOf, type SelfTestResults } from '../decide.js';
import type { DesiredRule } from '../table/installed-rules.js';
import type { AskFallback } from './ask-fallback.js';

const PERIOD_MS = 30_000;
/** While the fallbacks are in use, the test must see any outage that makes clients stay away from one for long. */
const IN_USE_PERIOD_MS = 15_000;
const TIMEOUT_MS = 1500;
/** Members of cluster DNS reply within milliseconds, so one that has not by now goes last until it does. */
const PROMPT_MS = 100;
const FIRST_LOOK_MS = 500;
/** On a first install, cluster DNS may start this much later than the agent without anything being wrong. */
const PATIENCE_MS = 120_000;

/** Sends a query to each fallback by the path that a diverted query takes. */
export class SelfTest {
  /** The fallbacks of each listener that is being tested. */
  private lists = new Map<string, string>();
  private answered = new Map<string, boolean>();
  /** Whether each path that has had time to get a reply has ever had one. */
  private hasAnswered = new Map<string, boolean>();
  private readonly running = new Set<string>();
  /** How loudly each broken listener has been reported. */
  private readonly reported = new Map<string, 'WARNING' | 'ERROR'>();
  private readonly startedAt: number;
  private testedAt = Number.NEGATIVE_INFINITY;

  /** @param onChange Is told whether a fallback that was not known to answer now does. */
  constructor(
    private readonly ask: AskFallback,
    private readonly onChange: (hasRecovered: boolean) => void,
    private readonly runtime: Runtime,
  ) {
    this.startedAt = runtime.clock.now();
  }

  get results(): SelfTestResults {
    const neverAnswered = [...this.hasAnswered].flatMap(([path, has]) => (has ? [] : path));
    return { answered: this.answered, neverAnswered };
  }

  makeDue(): void {
    this.testedAt = Number.NEGATIVE_INFINITY;
  }

  /** Tests the rules that an earlier agent left, so that ours can begin with a member that answers. */
  async lookFirst(rules: readonly DesiredRule[]): Promise<void> {
    const { clock } = this.runtime;
    const tests = this.startDue(rules.filter(({ differentViews }) => !differentViews));
    const settled = tests.map((each) =>
      Promise.race([each[0], Promise.race(each).then(() => sleep(clock, PROMPT_MS))]),
    );
    await within(clock, FIRST_LOOK_MS, Promise.all(settled));
  }

  /** Tests each path once in a period, and one that has stopped working or is all that is left at every call. */
  runIfDue(rules: readonly DesiredRule[], isInUse = false): void {
    this.startDue(rules, isInUse ? IN_USE_PERIOD_MS : PERIOD_MS);
  }

  private startDue(rules: readonly DesiredRule[], periodMs = PERIOD_MS): Promise<void>[][] {
    const now = this.runtime.clock.now();
    const isDue = now - this.testedAt >= periodMs;
    if (isDue) this.testedAt = now;
    const testable = rules.filter(({ fallbacks }) => fallbacks.length > 0);
    this.keepOnly(testable);
    return testable.map((rule) =>
      rule.fallbacks.map(async (fallback, index) => {
        const path = pathName(rule.listener, fallback);
        const last = this.answered.get(path);
        const isHopeless = !this.hasAnswered.get(path) && resultOf(rule, this.results) === 'ok';
        if (isDue || last === undefined || (!last && !isHopeless)) await this.test(rule, index);
      }),
    );
  }

  /** A changed list keeps the results of the servers that stay in it. */
  private keepOnly(rules: readonly DesiredRule[]): void {
    const paths = rules.flatMap(({ listener, fallbacks }) => fallbacks.map((it) => pathName(listener, it)));
    this.lists = new Map(rules.map((rule) => [formatEndpoint(rule.listener), listOf(rule)]));
    this.answered = new Map([...this.answered].filter(([path]) => paths.includes(path)));
    this.hasAnswered = new Map([...this.hasAnswered].filter(([path]) => paths.includes(path)));
  }

  private async test(rule: DesiredRule, index: number): Promise<void> {
    const { listener, fallbacks } = rule;
    const path = pathName(listener, fallbacks[index]);
    const name = `${formatEndpoint(listener)} ${listOf(rule)} ${index}`;
    if (this.running.has(name)) return;
    this.running.add(name);
    const stopWaiting = this.runtime.clock.after(PROMPT_MS, () => {
      if (this.hasAnswered.has(path)) return;
      this.hasAnswered.set(path, false);
      this.onChange(false);
    });
    const isAnswered = await this.ask(listener, String(index), TIMEOUT_MS);
    stopWaiting();
    this.running.delete(name);
    // If the list has changed meanwhile, the index may have led to another server.
    if (this.lists.get(formatEndpoint(listener)) !== listOf(rule)) return;
    const isChange = this.answered.get(path) !== isAnswered;
    this.answered.set(path, isAnswered);
    this.hasAnswered.set(path, isAnswered || (this.hasAnswered.get(path) ?? false));
    this.report(rule);
    if (isChange) this.onChange(isAnswered);
  }

  private report(rule: DesiredRule): void {
    const { log, clock } = this.runtime;
    const listener = formatEndpoint(rule.listener);
    const result = resultOf(rule, this.results);
    if (result === 'ok' && this.reported.delete(listener)) log.info(`the fallback path from ${listener} works`);
    const hasWorked = rule.fallbacks.some((fallback) => this.hasAnswered.get(pathName(rule.listener, fallback)));
    const mayBeStarting = !hasWorked && clock.now() - this.startedAt < PATIENCE_MS;
    const level = mayBeStarting ? 'WARNING' : 'ERROR';
    if (result !== 'broken' || this.reported.get(listener) === level) return;
    this.reported.set(listener, level);
    const advice = mayBeStarting ? 'That is normal until those servers have started' : 'Run "neardns doctor"';
    log.write(
      level,
      `the fallback path from ${listener} to ${listOf(rule)} is broken: none of them answers. ${advice}`,
    );
  }
}

const listOf = ({ fallbacks }: DesiredRule): string => fallbacks.map(formatEndpoint).join(', ');
