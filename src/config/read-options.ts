import type { Name } from '../wire/name.js';
import type { Sources } from './sources.js';

export interface ReadOptions {
  readonly clusterDomain: Name;
  readonly sources: Sources;
  /** Away from the cluster, a file that the configuration refers to may well be absent. */
  readonly offline?: boolean;
  /** Where the main file's relative imports start, if not in its own directory. */
  readonly importDirectory?: string | undefined;
  /** The port of Corefile blocks that name none. */
  readonly defaultPort?: number;
}
