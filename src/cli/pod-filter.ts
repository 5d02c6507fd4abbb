import { UsageError } from '../base/errors.js';
import { quote } from '../base/text.js';
import { parsePodName } from '../fleet/live-pod.js';

interface PodFilter {
  readonly namespace?: string | undefined;
  readonly pod?: string | undefined;
}

/** Reads `--pod` and `--namespace`, either of which may name the namespace. */
export function podFilterOf({ namespace, pod }: PodFilter, takesPrefix = false): PodFilter {
  if (pod === undefined) return { namespace };
  const star = takesPrefix && pod.trim().endsWith('*') ? '*' : '';
  const parsed = parsePodName(star ? pod.trim().slice(0, -1) : pod, namespace);
  if (!parsed) throw new UsageError(`--pod: ${quote(pod)} is not a pod: write NAMESPACE/NAME`);
  return { namespace: parsed.namespace, pod: parsed.name + star };
}
