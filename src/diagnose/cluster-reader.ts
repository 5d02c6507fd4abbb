import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { systemClock } from '../base/clock.js';
import { ApiClient, ApiError, readAll } from '../cluster/api/client.js';
import { listPages } from '../cluster/api/list.js';

const SILENCE_MS = 8000;

export const NO_KUBECONFIG = 'there is no kubeconfig here. Run this from your own machine, or give --kubeconfig';

/** The one that was given, or else the one that kubectl would use. */
export function findKubeconfig(given: string | undefined): string | undefined {
  const { KUBECONFIG, HOME } = process.env;
  const usual = KUBECONFIG || (HOME && join(HOME, '.kube', 'config'));
  return given ?? (usual?.split(delimiter).some((path) => existsSync(path)) ? usual : undefined);
}

/** One-off reads from the API server, typed by the caller with client-node's models. */
export class ClusterReader {
  private constructor(private readonly api: ApiClient) {}

  static async connect(kubeconfig: string): Promise<ClusterReader> {
    return new ClusterReader(await ApiClient.connect({ kubeconfig }, systemClock));
  }

  /** Undefined if there is no such object. */
  async get<T>(path: string): Promise<T | undefined> {
    try {
      return JSON.parse(await readAll(await this.api.open(path, SILENCE_MS)));
    } catch (error) {
      if (error instanceof ApiError && error.status === 404) return undefined;
      throw error;
    }
  }

  async list<T>(path: string, labels?: Readonly<Record<string, string>>): Promise<T[]> {
    const selector = labels && `?labelSelector=${encodeURIComponent(formatLabels(labels))}`;
    const items: unknown[] = [];
    for await (const page of listPages(this.api, path + (selector ?? ''))) items.push(...page.items);
    return items as T[];
  }
}

export function formatLabels(labels: Readonly<Record<string, string>>): string {
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join(',');
}
