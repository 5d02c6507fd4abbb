import { isFields } from './fields.js';

export interface ManifestObject {
  readonly kind: string;
  readonly value: unknown;
}

export const kindOf = (value: unknown): string => (isFields(value) && typeof value.kind === 'string' ? value.kind : '');

/** The objects in a document. If it is an array, `kind` may name the list that it comes from. */
export function flatten(value: unknown, kind = kindOf(value)): ManifestObject[] {
  const items = isFields(value) && kind.endsWith('List') ? (value.items ?? []) : value;
  if (!Array.isArray(items)) return [{ kind, value }];
  // The API server leaves `kind` out of the items of a ServiceList. Lists do not nest.
  const itemKind = kind.replace(/List$/, '');
  return items.map((item) => ({ kind: kindOf(item) || itemKind, value: item }));
}
