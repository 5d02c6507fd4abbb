import type { V1Pod, V1PodDisruptionBudget } from '@kubernetes/client-node';
import { matchesLabels } from '../../../config/label-selector.js';
import { RESOLVER_LABEL } from '../../../fleet/agents.js';
import { isStaying } from '../../../fleet/pod-directory.js';
import { formatLabels, type Labels } from '../../../kube/cluster-reader.js';
import type { Report } from '../../report.js';
import { type DnsService, KUBE_DNS_LABELS } from '../dns-services.js';
import type { Cluster } from '../installed-agents.js';
import type { Kubectl } from '../kubectl.js';
import { requirementsOf } from '../selectors.js';

// The API server refuses to evict a pod that two budgets select, so no advice here may lead to that.

type Budget = V1PodDisruptionBudget;

const labelsOf = ({ metadata }: V1Pod): Labels => metadata?.labels ?? {};
const nameOf = ({ metadata }: Budget): string => metadata?.name ?? '';
const fixedLabelsOf = ({ spec }: Budget): Labels => spec?.selector?.matchLabels ?? {};

function budgetsOf(pod: V1Pod, budgets: readonly Budget[]): Budget[] {
  return budgets.filter(({ spec }) => spec?.selector && matchesLabels(requirementsOf(spec.selector), labelsOf(pod)));
}

/** Returns the command that takes the pods of `kept` out of `extra`, or deletes `extra` if it has no others. */
function separate(extra: Budget, kept: Budget, kubectl: Kubectl): string {
  const { namespace } = extra.metadata ?? {};
  const [key, value] = Object.entries(fixedLabelsOf(kept)).find(([label]) => !(label in fixedLabelsOf(extra))) ?? [];
  if (key === undefined) return kubectl.command(namespace, 'delete', 'poddisruptionbudget', nameOf(extra));
  const matchExpressions = [
    ...(extra.spec?.selector?.matchExpressions ?? []),
    { key, operator: 'NotIn', values: [value] },
  ];
  const patch = JSON.stringify({ spec: { selector: { matchExpressions } } });
  return kubectl.command(namespace, 'patch', 'poddisruptionbudget', nameOf(extra), '--type=merge', '-p', patch);
}

function reportOverlap({ name }: DnsService, overlapping: readonly Budget[], kubectl: Kubectl, report: Report): void {
  // The most specific budget stays, and the resolver's own counts as the most specific.
  const rank = (budget: Budget): number =>
    Object.keys(fixedLabelsOf(budget)).length + (RESOLVER_LABEL in fixedLabelsOf(budget) ? 100 : 0);
  const [kept, ...extras] = overlapping.toSorted((a, b) => rank(b) - rank(a));
  report.find(
    'several-disruption-budgets',
    `pods of ${name} are under the PodDisruptionBudgets ${overlapping.map(nameOf).join(' and ')}, so no drain can evict them`,
    [`leave them to ${nameOf(kept)}:`, ...extras.map((extra) => separate(extra, kept, kubectl))].join('\n'),
  );
}

/** Narrows `base` so that it selects the `bare` pods and none of the `covered` ones, if labels can tell them apart. */
function selectorFor(base: Labels, bare: readonly V1Pod[], covered: readonly V1Pod[]): string | undefined {
  const exclusions = covered.map((pod) =>
    Object.entries(labelsOf(pod))
      .filter(([key, value]) => key !== 'pod-template-hash' && bare.every((other) => labelsOf(other)[key] !== value))
      .map(([key, value]) => `${key} notin (${value})`)
      .at(0),
  );
  return exclusions.includes(undefined) ? undefined : [formatLabels(base), ...new Set(exclusions)].join(',');
}

export async function checkBudgets({ reader, kubectl }: Cluster, service: DnsService, report: Report): Promise<void> {
  const { namespace, name, pods } = service;
  const budgets = await reader.list<Budget>(`/apis/policy/v1/namespaces/${namespace}/poddisruptionbudgets`);
  const overlaps = pods.map((pod) => budgetsOf(pod, budgets)).filter(({ length }) => length > 1);
  for (const overlapping of overlaps) reportOverlap(service, overlapping, kubectl, report);
  const bare = pods.filter((pod) => budgetsOf(pod, budgets).length === 0);
  if (bare.length === 0) {
    if (overlaps.length === 0) report.pass(`${name} has a disruption budget`);
    return;
  }
  // Our own budget leaves out the pods behind kube-dns, so that one budget can hold them together with CoreDNS's.
  const isKubeDns = bare.every((pod) => matchesLabels(requirementsOf({ matchLabels: KUBE_DNS_LABELS }), labelsOf(pod)));
  const base = isKubeDns ? KUBE_DNS_LABELS : service.selector;
  const selected = await reader.list<V1Pod>(`/api/v1/namespaces/${namespace}/pods`, base);
  const covered = selected.filter((pod) => isStaying(pod) && budgetsOf(pod, budgets).length > 0);
  const selector = selectorFor(base, bare, covered);
  let unused = isKubeDns ? 'kube-dns' : name;
  while (budgets.map(nameOf).includes(unused)) unused += '-pods';
  const create = ['create', 'poddisruptionbudget', unused, `--selector=${selector}`, '--max-unavailable=1'];
  report.find(
    'no-disruption-budget',
    `${name} has no PodDisruptionBudget, so a drain may evict every replica at once`,
    selector
      ? `create one:\n${kubectl.command(namespace, ...create)}`
      : `widen ${nameOf(budgetsOf(covered[0], budgets)[0])} to select ${formatLabels(base)}; a second budget would stop drains`,
  );
}
