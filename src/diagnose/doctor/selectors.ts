import type { V1LabelSelector } from '@kubernetes/client-node';
import type { LabelRequirement } from '../../config/model.js';

/** `rename` maps each key, for selectors that speak of something other than a pod's own labels. */
export function requirementsOf(
  { matchLabels, matchExpressions }: V1LabelSelector = {},
  rename: (key: string) => string = (key) => key,
): LabelRequirement[] {
  return [
    ...Object.entries(matchLabels ?? {}).map(([key, value]) => ({ key: rename(key), values: [value], negated: false })),
    ...(matchExpressions ?? []).map(({ key, operator, values }) => ({
      key: rename(key),
      values: values?.length ? values : undefined,
      negated: operator.includes('Not'),
    })),
  ];
}
