import type { ApiAccess, KubernetesConfig } from '../config/model.js';
import type { ResourceContext, ResourceKind } from '../resources/resources.js';
import type { Kind } from './objects.js';
import type { SlimOptions } from './slim.js';
import type { RecordSource } from './source.js';

export type RecordSourceSpec = { readonly filter: SlimOptions; readonly namespaces?: readonly string[] } & (
  | { readonly kind: 'file'; readonly path: string }
  | {
      readonly kind: 'api';
      readonly access: ApiAccess;
      readonly kinds: readonly Kind[];
      /** The file's name holds a digest of the cluster, the kinds and the filter, so no other source reads it. */
      readonly savePath: string;
      /** Where an earlier release may have saved the same records. */
      readonly formerPaths: readonly string[];
    }
);

/** A source that hides namespaces has a digest table of its own, but its saved records are those of the whole cluster. */
export function exposedRecords(records: RecordSourceSpec, { namespaces }: KubernetesConfig): RecordSourceSpec {
  return namespaces.length > 0 ? { ...records, namespaces } : records;
}

const apiSources: ResourceKind<null, Set<RecordSource>> = { name: 'API sources', open: () => new Set() };

/** Only the code of the source in use is loaded, because the API client costs memory on every node. */
async function create(spec: RecordSourceSpec, runtime: ResourceContext): Promise<RecordSource> {
  const filter = { ...spec.filter, namespaces: spec.namespaces };
  if (spec.kind === 'file') return new (await import('./file-source.js')).FileSource(spec.path, filter, runtime);
  const [{ ApiSource }, { ApiClient }] = await Promise.all([import('./api-source.js'), import('../kube/client.js')]);
  const { access, kinds, savePath, formerPaths } = spec;
  const connect = () => ApiClient.connect(access, runtime.clock, runtime.metrics);
  const peers = await runtime.use(apiSources, null);
  return new ApiSource({ ...filter, kinds, savePath, formerPaths, peers, connect }, runtime);
}

export const recordSources: ResourceKind<RecordSourceSpec, RecordSource> = {
  name: 'records',
  async open(spec, runtime) {
    const source = await create(spec, runtime);
    try {
      await source.start();
      return source;
    } catch (error) {
      source.close();
      throw error;
    }
  },
  close: (source) => source.close(),
};
