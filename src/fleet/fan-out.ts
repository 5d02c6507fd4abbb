import type { Failure } from '../admin/status.js';
import { OlderAgent } from '../admin/version.js';
import { messageOf, OperatorError } from '../base/errors.js';
import { forEachAtOnce } from '../base/lists.js';
import { describeApiFault, isForbidden } from '../kube/cluster-reader.js';
import type { Agent } from './agents.js';

export type NodeResult<T> = { readonly agent: Agent } & (
  | { readonly value: T; readonly failure?: undefined }
  | { readonly value?: undefined; readonly failure: Failure }
);

export type NodeFailure = Failure & { readonly node: string };

export type Progress = (done: number, total: number) => void;

/** Fifty connections are no burden to an API server, and cover 500 nodes in ten round trips. */
export const MAX_CONCURRENT_NODES = 50;

export function failureOf(error: unknown): Failure {
  if (error instanceof OlderAgent) return { kind: 'older', reason: error.message, version: error.version };
  if (error instanceof OperatorError) return { kind: error.errorCode, reason: error.message };
  // A container runtime reports a missing program only in words.
  if (/executable file .*not found/.test(messageOf(error)))
    return { kind: 'foreign', reason: 'its container holds no neardns; it may be NodeLocal DNSCache' };
  return { kind: isForbidden(error) ? 'forbidden' : 'unreachable', reason: describeApiFault(error) };
}

export function failuresOf(results: readonly NodeResult<unknown>[]): NodeFailure[] {
  return results.flatMap(({ agent, failure }) => (failure ? [{ node: agent.node, ...failure }] : []));
}

/** Does `work` for each agent, a bounded number at once. A node's failure is its own result, and hides no other. */
export async function fanOut<T>(
  agents: readonly Agent[],
  work: (agent: Agent) => Promise<T>,
  onProgress?: Progress,
): Promise<NodeResult<T>[]> {
  const results: NodeResult<T>[] = [];
  // Pods that are not Ready go first, so that their timeouts run while the others answer.
  const queue = [...agents.entries()].sort(([, a], [, b]) => Number(a.ready) - Number(b.ready));
  let done = 0;
  onProgress?.(0, agents.length);
  await forEachAtOnce(queue, MAX_CONCURRENT_NODES, async ([index, agent]) => {
    results[index] = await work(agent).then(
      (value) => ({ agent, value }),
      (error) => ({ agent, failure: failureOf(error) }),
    );
    onProgress?.(++done, agents.length);
  });
  return results;
}
