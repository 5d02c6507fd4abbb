import { familyOf, formatEndpoint } from '../base/address.js';
import type { Level } from '../base/log.js';
import type { Metrics, Reading } from '../telemetry/metrics.js';
import { installedFor, type PlannedListener, resultOf, type SelfTestResults, type TestResult } from './decide.js';
import { describeIpvsClash, IPVS_ADVICE } from './ipvs.js';
import type { HostKeeper } from './keeper.js';
import { type Findings, holdsService, type SourceFinding, sourcesIn } from './table/installed-rules.js';
import { describeMissing } from './table/rules/features.js';
import { countEach } from './table/table.js';

export type HostFault = 'rules' | 'link' | 'lease' | 'ipvs' | 'blocked';

export interface ListenerProtection {
  readonly listener: string;
  /** The kernel first sends the listener's traffic here while no agent answers. */
  readonly fallback: string | undefined;
  /** Every server that the kernel tries, in order, with its last test. */
  readonly fallbacks: readonly { readonly address: string; readonly selfTest: TestResult }[];
  /** The obstacle says why the listener cannot fail open. */
  readonly obstacle: string | undefined;
  /** The last test of the fallback path, which works if any of the servers answers. */
  readonly selfTest: TestResult;
  /** Whether a pod's diverted query keeps the pod's address. */
  readonly sources: SourceFinding['result'];
}

export interface HostStatus {
  readonly leaseHeld: boolean;
  readonly notrack: boolean;
  readonly rulesFault: string | undefined;
  readonly linkFault: string | undefined;
  readonly missingFeatures: readonly { readonly feature: string; readonly description: string }[];
  /** A firewall or a route keeps some pods' packets from the agent. */
  readonly podsBlocked: boolean;
  readonly limitedPackets: number;
  readonly divertedPackets: number;
  readonly blockedPackets: number;
  readonly overflowPackets: number;
  readonly listeners: readonly ListenerProtection[];
}

interface AgentState {
  readonly planned: readonly PlannedListener[];
  readonly leaseHeld: boolean;
  readonly selfTests: SelfTestResults;
  readonly findings: Findings;
  readonly podsBlocked: boolean;
}

function obstacleOf({ listener, obstacle }: PlannedListener, { ipvs, table, rulesFault }: HostKeeper): string {
  if (ipvs.addresses.includes(listener.address)) return `${describeIpvsClash(listener.address)}; ${IPVS_ADVICE}`;
  if (table.missing.includes('zones')) return describeMissing('zones');
  return obstacle ?? rulesFault ?? 'the rules are not in place';
}

function protectionOf(planned: PlannedListener, keeper: HostKeeper, state: AgentState): ListenerProtection {
  const rule = installedFor(planned, keeper.table.installed);
  const { listener, fallbacks } = rule;
  const found = sourcesIn(state.findings, familyOf(listener.address));
  return {
    listener: formatEndpoint(listener),
    fallback: fallbacks.map(formatEndpoint).at(0),
    fallbacks: fallbacks.map((fallback) => ({
      address: formatEndpoint(fallback),
      selfTest: resultOf({ listener, fallbacks: [fallback] }, state.selfTests),
    })),
    obstacle: fallbacks.length > 0 ? undefined : obstacleOf(planned, keeper),
    selfTest: resultOf(rule, state.selfTests),
    sources: holdsService(rule) ? 'kept' : (found?.result ?? 'untested'),
  };
}

export function statusOfHost(keeper: HostKeeper, state: AgentState): HostStatus {
  const { rulesFault, linkFault, table } = keeper;
  const { limited, diverted, blocked, overflow } = table.listing?.packets ?? countEach(() => 0);
  return {
    leaseHeld: state.leaseHeld,
    notrack: table.options.notrack && !table.missing.includes('notrack') && state.findings.trackedFor.length === 0,
    rulesFault,
    linkFault,
    missingFeatures: table.missing.map((feature) => ({ feature, description: describeMissing(feature) })),
    podsBlocked: state.podsBlocked,
    limitedPackets: limited,
    divertedPackets: diverted,
    blockedPackets: blocked,
    overflowPackets: overflow,
    listeners: state.planned.map((planned) => protectionOf(planned, keeper, state)),
  };
}

function describeListener({ listener, fallbacks, obstacle }: ListenerProtection): [Level, string] {
  if (obstacle) return ['WARNING', `${listener} cannot fail open: ${obstacle}`];
  const servers = fallbacks.map(({ address }) => address).join(', ');
  return ['INFO', `${listener} falls back to ${servers} while no agent answers`];
}

export function factsOf({ missingFeatures, listeners }: HostStatus): [Level, string][] {
  const missing = missingFeatures.map(({ description }): [Level, string] => ['WARNING', description]);
  return [...missing, ...listeners.map(describeListener)];
}

const PACKET_METRICS = [
  ['neardns_fallback_packets_total', 'Packets that the kernel sent to the fallback.', 'divertedPackets'],
  [
    'neardns_rate_limited_packets_total',
    'Packets that the kernel dropped at the limit for one client.',
    'limitedPackets',
  ],
  [
    'neardns_blocked_packets_total',
    'Packets from pods that a firewall or a route keeps from the agent.',
    'blockedPackets',
  ],
  ['neardns_set_overflow_packets_total', 'Packets that a full nftables set could not record.', 'overflowPackets'],
] as const;

export function exportHostMetrics(metrics: Metrics, status: () => HostStatus): void {
  for (const [name, help, field] of PACKET_METRICS) metrics.computed(name, help, () => status()[field]);
  metrics.computed('neardns_lease_held', '1 while queries reach this agent rather than the fallback.', () =>
    Number(status().leaseHeld),
  );
  metrics.computed('neardns_fail_open_available', '1 if the kernel has a fallback for this listener.', () =>
    status().listeners.map(({ listener, fallback }) => [{ listener }, Number(fallback !== undefined)]),
  );
  metrics.computed('neardns_fallback_healthy', '1 if the last test of the fallback path got a reply.', () =>
    status().listeners.flatMap(({ listener, selfTest }): Reading[] =>
      selfTest === 'untested' ? [] : [[{ listener }, Number(selfTest === 'ok')]],
    ),
  );
  metrics.computed('neardns_kernel_feature_missing', '1 for a part of the rules that this kernel lacks.', () =>
    status().missingFeatures.map(({ feature }) => [{ feature }, 1]),
  );
}
