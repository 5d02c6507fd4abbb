import { join } from 'node:path';
import { fingerprint } from '../base/digest.js';
import type { Kind } from '../cluster/objects.js';
import type { RecordSource } from '../cluster/source.js';
import type { KubernetesConfig } from '../config/model.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { Settings } from './settings.js';

export interface SourceRecipe {
  /** Zones with the same key share one source, and a reload that keeps the key keeps the watch. */
  readonly key: string;
  create(): RecordSource;
}

/** The file, if there is one, or else the API server. Only the code for that one is loaded. */
export async function recordSourceFor(
  config: KubernetesConfig,
  settings: Settings,
  runtime: Runtime,
): Promise<SourceRecipe> {
  const { labels, namespaceLabels, endpointPodNames } = config;
  const filter = { labels, namespaceLabels, endpointPodNames };
  const { records } = settings;
  if (records !== undefined) {
    const { FileSource } = await import('../cluster/file-source.js');
    return { key: JSON.stringify([records, filter]), create: () => new FileSource(records, filter, runtime) };
  }
  const [{ ApiSource }, { ApiClient }] = await Promise.all([
    import('../cluster/api/api-source.js'),
    import('../cluster/api/client.js'),
  ]);
  const access = settings.api.kubeconfig ? settings.api : config.api;
  const kinds: Kind[] = ['Namespace', 'Service'];
  if (config.endpoints) kinds.push('EndpointSlice');
  if (config.pods === 'verified') kinds.push('Pod');
  // Records that were filtered, or came from a cluster that the Corefile names, are not taken for another's.
  const isPlain =
    labels.length + namespaceLabels.length === 0 && !endpointPodNames && !config.api.endpoint && !config.api.context;
  const name = isPlain ? 'records.jsonl' : `records-${fingerprint([filter, config.api]).slice(0, 12)}.jsonl`;
  const options = {
    ...filter,
    kinds,
    savePath: join(settings.stateDir, name),
    connect: () => ApiClient.connect(access, runtime.clock, runtime.metrics),
  };
  return { key: JSON.stringify([access, kinds, filter]), create: () => new ApiSource(options, runtime) };
}
