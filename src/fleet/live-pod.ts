import type { V1Pod } from '@kubernetes/client-node';
import { OperatorError, UsageError } from '../base/errors.js';
import { closest, quote } from '../base/text.js';
import type { Fleet } from './fleet.js';

export interface PodName {
  /** Without a namespace, that of the kubeconfig's context is meant. */
  readonly namespace: string | undefined;
  readonly name: string;
}

/** Reads `NAMESPACE/NAME`, or a name as kubectl takes it: `NAME` or `pod/NAME`, with `--namespace` beside it. */
export function parsePodName(text: string, namespaceFlag: string | undefined): PodName | undefined {
  const [, prefix, name] = /^(?:([a-z0-9][a-z0-9-]{0,62})\/)?([a-z0-9][a-z0-9.-]{0,252})$/.exec(text.trim()) ?? [];
  if (name === undefined) return undefined;
  const namespace = prefix === 'pod' && namespaceFlag ? undefined : prefix;
  if (namespace && namespaceFlag && namespace !== namespaceFlag)
    throw new UsageError(`--pod names the namespace ${namespace}, and --namespace ${namespaceFlag}: give one`);
  return { namespace: namespace ?? namespaceFlag, name };
}

/** Throws if there is no such pod, and names a likely one. */
export async function readLivePod(fleet: Fleet, { namespace = fleet.defaultNamespace, name }: PodName): Promise<V1Pod> {
  const pods = `/api/v1/namespaces/${namespace}/pods`;
  const pod = await fleet.need(`the pod ${namespace}/${name}`, fleet.reader.get<V1Pod>(`${pods}/${name}`));
  if (pod) return pod;
  const names = (await fleet.reader.list<V1Pod>(pods).catch(() => [])).map(({ metadata }) => metadata?.name ?? '');
  const near = names.find((other) => other.startsWith(`${name}-`)) ?? closest(name, names);
  const fix = near
    ? `did you mean ${namespace}/${near}?`
    : `write NAMESPACE/NAME, and see: kubectl -n ${namespace} get pods`;
  throw new OperatorError(`there is no pod ${quote(name)} in the namespace ${namespace}: ${fix}`);
}
