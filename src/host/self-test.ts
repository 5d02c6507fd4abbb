import { formatEndpoint } from '../base/address.js';
import type { Runtime } from '../telemetry/runtime.js';
import { askOnce } from '../transport/ask-once.js';
import { type Name, under } from '../wire/name.js';
import { CLASS_IN, Type } from '../wire/protocol.js';
import type { DesiredRule } from './table/installed-rules.js';
import { SELF_TEST_LABEL } from './table/rules/to-fallback.js';

export type TestResult = 'ok' | 'broken' | 'untested';

interface Path {
  readonly rule: DesiredRule;
  readonly answered: Map<string, boolean>;
}

const PERIOD_MS = 30_000;
const TIMEOUT_MS = 1500;
/** On a first install, cluster DNS may start this much later than the agent without anything being wrong. */
const PATIENCE_MS = 120_000;

/** Sends a query to each fallback by the path that a diverted query takes. */
export class SelfTest {
  /** The rule of each listener that is being tested, and whether each of its fallbacks answered. */
  private paths = new Map<string, Path>();
  /** How loudly each broken listener has been reported. */
  private readonly reported = new Map<string, 'WARNING' | 'ERROR'>();
  private readonly hasWorked = new Set<string>();
  private readonly startedAt: number;
  private dueAt = 0;

  constructor(
    private readonly domain: Name,
    private readonly onResult: () => void,
    private readonly runtime: Runtime,
  ) {
    this.startedAt = runtime.clock.now();
  }

  /** A listener's path works if any of its fallbacks answers. */
  resultFor({ listener, fallbacks }: DesiredRule): TestResult {
    const answers = fallbacks.map((fallback) =>
      this.paths.get(formatEndpoint(listener))?.answered.get(formatEndpoint(fallback)),
    );
    if (answers.includes(true)) return 'ok';
    return answers.length === 0 || answers.includes(undefined) ? 'untested' : 'broken';
  }

  makeDue(): void {
    this.dueAt = 0;
  }

  /** Tests a working path once in a period, and any other at every call. Never rejects. */
  async runIfDue(rules: readonly DesiredRule[]): Promise<void> {
    const now = this.runtime.clock.now();
    const isDue = now >= this.dueAt;
    if (isDue) this.dueAt = now + PERIOD_MS;
    const testable = rules.filter(({ fallbacks }) => fallbacks.length > 0);
    this.paths = new Map(testable.map((rule) => [formatEndpoint(rule.listener), this.pathFor(rule)]));
    await Promise.all(
      [...this.paths.values()].map((path) => (isDue || this.resultFor(path.rule) !== 'ok') && this.test(path)),
    );
  }

  /** A changed list keeps the results of the servers that stay in it. */
  private pathFor(rule: DesiredRule): Path {
    const before = this.paths.get(formatEndpoint(rule.listener));
    const fallbacks = rule.fallbacks.map(formatEndpoint);
    if (before?.rule.fallbacks.map(formatEndpoint).join() === fallbacks.join()) return before;
    return { rule, answered: new Map([...(before?.answered ?? [])].filter(([server]) => fallbacks.includes(server))) };
  }

  private async test(path: Path): Promise<void> {
    const { listener, fallbacks } = path.rule;
    const testOne = async (fallback: string, index: number): Promise<void> => {
      const question = { name: under(this.domain, `${SELF_TEST_LABEL}.${index}`), type: Type.A, class: CLASS_IN };
      const query = { server: listener, question, protocol: 'udp', timeoutMs: TIMEOUT_MS } as const;
      const isAnswered = async () => !((await askOnce(query, this.runtime.clock)) instanceof Error);
      // Any reply proves the path. One lost datagram proves nothing.
      path.answered.set(fallback, (await isAnswered()) || (await isAnswered()));
      // If the list has changed meanwhile, the index may have led to another server.
      if (this.paths.get(formatEndpoint(listener)) !== path) return;
      this.report(path.rule);
      this.onResult();
    };
    await Promise.all(fallbacks.map(formatEndpoint).map(testOne));
  }

  private report(rule: DesiredRule): void {
    const { log, clock } = this.runtime;
    const listener = formatEndpoint(rule.listener);
    const result = this.resultFor(rule);
    if (result === 'ok') this.hasWorked.add(listener);
    if (result === 'ok' && this.reported.delete(listener)) log.info(`the fallback path from ${listener} works`);
    const mayBeStarting = !this.hasWorked.has(listener) && clock.now() - this.startedAt < PATIENCE_MS;
    const level = mayBeStarting ? 'WARNING' : 'ERROR';
    if (result !== 'broken' || this.reported.get(listener) === level) return;
    this.reported.set(listener, level);
    const advice = mayBeStarting ? 'That is normal until those servers have started' : 'Run "neardns doctor"';
    const fallbacks = rule.fallbacks.map(formatEndpoint).join(', ');
    log.write(level, `the fallback path from ${listener} to ${fallbacks} is broken: none of them answers. ${advice}`);
  }
}
