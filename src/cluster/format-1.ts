import { fingerprint } from '../base/digest.js';
import type { ApiAccess, KubernetesConfig, LabelRequirement } from '../config/model.js';

// Release 2468990 named saved files by hashes of its configuration model as JSON. This file spells that model out,
// field by field and in its order, so that today's model is free to change. Never change what it produces.

export const format1Selector = (selector: readonly LabelRequirement[]): object[] =>
  selector.map(({ key, values, negated }) => ({ key, values, negated }));

/** The keys followed the order of the Corefile's options, so this gives each order that could have been written. */
export function format1Accesses({ endpoint, tls, kubeconfig, context }: ApiAccess): object[] {
  const parts = [
    ...(endpoint ? [{ endpoint }] : []),
    ...(tls ? [{ tls: { cert: tls.cert, key: tls.key, ca: tls.ca } }] : []),
    ...(kubeconfig ? [{ kubeconfig, context }] : []),
  ];
  const orders = (left: readonly object[]): object[] =>
    left.length === 0
      ? [{}]
      : left.flatMap((first) => orders(left.filter((part) => part !== first)).map((rest) => ({ ...first, ...rest })));
  return orders(parts);
}

/** Returns the names under which release 2468990 may have saved these records. */
export function format1RecordFiles({ labels, namespaceLabels, endpointPodNames, api }: KubernetesConfig): string[] {
  const isFiltered = labels.length + namespaceLabels.length > 0 || endpointPodNames;
  if (!isFiltered && !api.endpoint && !api.context) return ['records.jsonl'];
  const filter = {
    labels: format1Selector(labels),
    namespaceLabels: format1Selector(namespaceLabels),
    endpointPodNames,
  };
  return format1Accesses(api).map((access) => `records-${fingerprint([filter, access]).slice(0, 12)}.jsonl`);
}
