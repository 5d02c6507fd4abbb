import { type Endpoint, formatEndpoint } from '../base/address.js';
import { type DesiredRule, gatedBy, sameListener, withoutRepeats } from './table/installed-rules.js';

export interface PlannedListener extends DesiredRule {
  /** The obstacle says why the listener has no fallback. */
  readonly obstacle: string | undefined;
}

/**
 * The host's mode says when the agent takes queries from the kernel.
 * - `serve`: the agent answers whenever it can.
 * - `relay`: it answers only on listeners whose fallback has not been shown to work.
 * - `unconfigured`: it has no usable configuration, so it also keeps whatever rules an earlier agent left.
 */
export type HostMode = 'serve' | 'relay' | 'unconfigured';

export type TestResult = 'ok' | 'broken' | 'untested';

export interface SelfTestResults {
  /** Whether each path's last test got a reply, by `pathName`. */
  readonly answered: ReadonlyMap<string, boolean>;
  /** The paths that have been tested, and have never had a reply. */
  readonly neverAnswered: readonly string[];
}

export interface HostFacts {
  readonly planned: readonly DesiredRule[];
  readonly mode: HostMode;
  readonly installed: readonly DesiredRule[];
  /** The addresses that IPVS holds. */
  readonly ipvs: readonly string[];
  readonly selfTests: SelfTestResults;
}

export interface DesiredHost {
  /** Each rule's listener also gets its address. */
  readonly rules: readonly DesiredRule[];
  /** The kernel is to give these listeners' queries to the agent. */
  readonly leased: readonly Endpoint[];
}

export const pathName = (listener: Endpoint, fallback: Endpoint): string =>
  `${formatEndpoint(listener)} > ${formatEndpoint(fallback)}`;

/** A listener's path works if any of its fallbacks answers. */
export function resultOf({ listener, fallbacks }: DesiredRule, { answered }: SelfTestResults): TestResult {
  const answers = fallbacks.map((fallback) => answered.get(pathName(listener, fallback)));
  if (answers.includes(true)) return 'ok';
  return answers.length === 0 || answers.includes(undefined) ? 'untested' : 'broken';
}

export function installedFor({ listener }: DesiredRule, installed: readonly DesiredRule[]): DesiredRule {
  return installed.find((rule) => sameListener(rule, { listener })) ?? { listener, fallbacks: [] };
}

/**
 * A member that has never answered goes last, as a Service does where only eBPF translates its address. One that has
 * merely stopped answering keeps its place, since the order outlives the agent and the outage may not.
 */
function withOrder(rule: DesiredRule, { neverAnswered }: SelfTestResults): DesiredRule {
  const demoted = rule.fallbacks.flatMap((it) =>
    neverAnswered.includes(pathName(rule.listener, it)) ? it.address : [],
  );
  const isTelling = demoted.length > 0 && demoted.length < rule.fallbacks.length;
  return isTelling && !rule.differentViews ? { ...rule, demoted } : rule;
}

/** Keeps an earlier agent's rules, and its gate, because only a configuration that is served may lift the gate. */
function withInstalled(planned: readonly DesiredRule[], installed: readonly DesiredRule[]): DesiredRule[] {
  const protectedOnes = planned.filter(({ fallbacks }) => fallbacks.length > 0);
  const all = [...protectedOnes, ...installed, ...planned];
  const gated = gatedBy(all);
  return withoutRepeats(all).map((rule) => (gated.length > 0 ? { ...rule, gated } : rule));
}

/** Decides what the host should be. It is called again whenever any of the facts may have changed. */
export function decideHost({ planned, mode, installed, ipvs, selfTests }: HostFacts): DesiredHost {
  const isFree = ({ listener }: DesiredRule): boolean => !ipvs.includes(listener.address);
  const wanted = mode === 'unconfigured' ? withInstalled(planned, installed) : planned;
  const needsAgent = (rule: DesiredRule): boolean =>
    mode === 'serve' || resultOf(installedFor(rule, installed), selfTests) !== 'ok';
  return {
    rules: wanted.filter(isFree).map((rule) => withOrder(rule, selfTests)),
    leased: planned.filter((rule) => isFree(rule) && needsAgent(rule)).map(({ listener }) => listener),
  };
}
