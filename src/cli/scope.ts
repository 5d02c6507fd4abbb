import { basename } from 'node:path';
import { UsageError } from '../base/errors.js';
import { FLEET_FLAGS, stateDir, typedIn, type Values } from './flags.js';

/** kubectl runs `kubectl neardns` as the program `kubectl-neardns`. */
export const isKubectlPlugin = (): boolean => basename(process.argv[1] ?? '').startsWith('kubectl-');

const SCOPE_FLAGS = { ...FLEET_FLAGS, stateDir };
const ACCESS = ['kubeconfig', 'context', 'agentNamespace', 'requestTimeout'] as const;

type ScopeFlags = Values<typeof SCOPE_FLAGS>;

/** @param byDefault The cluster is meant unless `--state-dir` is given, as it always is for the kubectl plugin. */
export function asksCluster(flags: ScopeFlags, byDefault = false): boolean {
  const { allNodes, node } = flags;
  if (allNodes && node) throw new UsageError('--all-nodes and --node each say which nodes to ask: give one');
  const isTyped = typedIn(SCOPE_FLAGS, flags);
  const remote = allNodes === true || node !== undefined || ACCESS.some(isTyped);
  const local = isTyped('stateDir');
  if (remote && local)
    throw new UsageError(
      "--state-dir names this machine's agent, and the other flags a cluster's: give one or the other",
    );
  return remote || ((byDefault || isKubectlPlugin()) && !local);
}
