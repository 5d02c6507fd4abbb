import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { systemClock } from '../base/clock.js';
import { messageOf } from '../base/errors.js';
import { readAll } from './body.js';
import { ApiClient, ApiError } from './client.js';
import { type ListOptions, readList } from './list.js';

export type Labels = Readonly<Record<string, string>>;

const SILENCE_MS = 8000;

export const NO_KUBECONFIG = 'there is no kubeconfig here. Run this from your own machine, or give --kubeconfig';

/** Returns the kubeconfig that was given, or else the one that kubectl would use. */
export function findKubeconfig(given: string | undefined): string | undefined {
  const { KUBECONFIG, HOME } = process.env;
  const usual = KUBECONFIG || (HOME && join(HOME, '.kube', 'config'));
  return given ?? (usual?.split(delimiter).some((path) => existsSync(path)) ? usual : undefined);
}

/** Reads objects from the API server without watching. The caller types them with client-node's models. */
export class ClusterReader {
  constructor(private readonly api: ApiClient) {}

  static async connect(kubeconfig: string | undefined, context?: string): Promise<ClusterReader> {
    return new ClusterReader(await ApiClient.connect({ kubeconfig, context }, systemClock));
  }

  /** Returns undefined if there is no such object. */
  async get<T>(path: string): Promise<T | undefined> {
    try {
      return JSON.parse(await readAll(await this.api.open(path, SILENCE_MS)));
    } catch (error) {
      if (error instanceof ApiError && error.status === 404) return undefined;
      throw error;
    }
  }

  /** Yields a list's items as they arrive, so that a long one need not be held. */
  async *each<T>(path: string, labels?: Labels, options?: ListOptions): AsyncGenerator<T> {
    const selector =
      labels && `${path.includes('?') ? '&' : '?'}labelSelector=${encodeURIComponent(formatLabels(labels))}`;
    for await (const { items } of readList(this.api, path + (selector ?? ''), options)) yield* items as T[];
  }

  async list<T>(path: string, labels?: Labels, options?: ListOptions): Promise<T[]> {
    const items: T[] = [];
    for await (const item of this.each<T>(path, labels, options)) items.push(item);
    return items;
  }
}

export function formatLabels(labels: Labels): string {
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join(',');
}

export const isForbidden = (error: unknown): boolean => error instanceof ApiError && error.status === 403;

/** Says what went wrong with a request. A missing right is named without the object, so that equal faults read alike. */
export function describeApiFault(error: unknown): string {
  const message = messageOf(error);
  if (error instanceof ApiError && error.status === 401)
    return 'the API server does not accept your credentials: log in again, or choose another --context';
  const refusal = /User "(.*?)" cannot (\w+) resource "(.*?)".*?(in the namespace "[^"]*"|at the cluster scope)/;
  const [, user, verb, resource, scope] = (isForbidden(error) && refusal.exec(message)) || [];
  return verb ? `the user "${user}" lacks the right to "${verb}" the resource "${resource}" ${scope}` : message;
}
