import type { Name } from '../wire/name.js';

export const FILTER_ACTIONS = ['Enforce', 'Audit'] as const;

/** Each domain is an object, so that `places.ts` can tell its line. */
interface WrittenDomain {
  readonly domain: Name;
}

export interface Domains {
  readonly written: readonly WrittenDomain[];
  readonly files: readonly string[];
}

/** docs/filters.md says what a filter means. Namespaces are patterns, in which `*` stands for any text. */
export interface Filter {
  readonly name: string;
  readonly action: (typeof FILTER_ACTIONS)[number];
  /** Without namespaces, the filter is for every client. */
  readonly namespaces?: readonly string[] | undefined;
  readonly deny?: Domains | undefined;
  readonly allow?: Domains | undefined;
  /** Only a filter with `namespaces` has this field. */
  readonly seeNamespaces?: readonly string[] | undefined;
  /** The filter may lapse while no agent answers, and for a client that has no pod name. */
  readonly failOpen: boolean;
}

export const failsClosed = ({ action, failOpen }: Filter): boolean => action === 'Enforce' && !failOpen;

/** The pods of these namespaces wait for the agent, because no fallback knows who they are. */
export const gatedNamespaces = (filters: readonly Filter[] = []): string[] => [
  ...new Set(filters.filter(failsClosed).flatMap(({ namespaces = [] }) => namespaces)),
];

export const listFilesOf = (filters: readonly Filter[] = []): string[] => [
  ...new Set(filters.flatMap(({ deny, allow }) => [...(deny?.files ?? []), ...(allow?.files ?? [])])),
];

export const isNamespacePattern = (text: string): boolean => /^(?!-)[a-z0-9*-]{1,63}(?<!-)$/.test(text);

function matchesParts(namespace: string, parts: readonly string[]): boolean {
  if (!namespace.startsWith(parts[0])) return false;
  const last = parts[parts.length - 1];
  let at = parts[0].length;
  for (let index = 1; index < parts.length - 1; index++) {
    at = namespace.indexOf(parts[index], at);
    if (at < 0) return false;
    at += parts[index].length;
  }
  return namespace.length - last.length >= at && namespace.endsWith(last);
}

export function namespaceMatcher(patterns: readonly string[]): (namespace: string) => boolean {
  const exact = new Set(patterns);
  const starred = patterns.map((pattern) => pattern.split('*')).filter((parts) => parts.length > 1);
  return (namespace) => exact.has(namespace) || starred.some((parts) => matchesParts(namespace, parts));
}
