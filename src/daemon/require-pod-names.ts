import { isLoopback, localAddresses } from '../base/address.js';
import { OperatorError } from '../base/errors.js';
import type { FilterSpec } from '../stages/filter/filter.js';
import type { Applier } from './apply.js';

/** Pods may get their names without any watched file changing. */
export class NoPodNames extends OperatorError {}

const MAX_CLIENTS_SEARCHED = 50;

function whyUnnamed({ pods, activity }: Applier, { listeners }: FilterSpec): string | undefined {
  if (!pods || pods.directoryFault) return pods?.fault;
  if (pods.count > 0) return undefined;
  // A new node's directory is empty too, but there no pod has asked.
  const own = [...listeners, ...localAddresses()];
  const { clients } = activity.snapshot(MAX_CLIENTS_SEARCHED);
  const unnamed = clients.find(({ key, pod }) => !pod && !isLoopback(key) && !own.includes(key));
  return unnamed && `${pods.directory} names none, though ${unnamed.key} has asked`;
}

/** Throws if a filter is to be enforced for namespaces, and would take every pod for one of theirs. */
export function requirePodNames(spec: FilterSpec, applier: Applier): void {
  const filter = spec.filters.find(({ action, namespaces }) => namespaces && action === 'Enforce');
  const reason = filter && whyUnnamed(applier, spec);
  if (reason)
    throw new NoPodNames(
      `the filter ${filter.name} is for namespaces, but pods have no names: ${reason}. Fix: check --cni-cache, or the chart's agent.cniCache`,
    );
}
