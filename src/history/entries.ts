import { isWithin, type Name } from '../wire/name.js';

// Entries have the same shape in memory, on the disk, in the log and in `history --json`. Times are by the wall clock.

export const HISTORY_MS = 86_400_000;

export const TROUBLE_KINDS = ['failed', 'denied', 'slow', 'blocked', 'would-block'] as const;
export const SUM_KINDS = [...TROUBLE_KINDS, 'audit'] as const;
export type SumKind = (typeof SUM_KINDS)[number];

/** Whoever has asked: a pod, or else an address. */
export interface Asker {
  readonly client?: string | undefined;
  readonly namespace?: string | undefined;
  readonly pod?: string | undefined;
  readonly uid?: string | undefined;
}

/** The queries of one asker for one name. Those that a bound has left out have a sum without a name, or without both. */
export interface Sum extends Asker {
  readonly kind: SumKind;
  readonly name?: Name | undefined;
  from: number;
  until: number;
  count: number;
  types: readonly string[];
  rcodes: readonly string[];
  /** Only the audit log has the addresses that were given. */
  addresses?: readonly string[] | undefined;
  /** The filters that have blocked the queries, or would. */
  filters?: readonly string[] | undefined;
  /** The agent's own reason for the last failure. */
  error?: string | undefined;
  slowestMs?: number | undefined;
}

const EVENT_KINDS = ['started', 'configuration', 'refused', 'upstream-down', 'pods-blocked', 'failing-open'] as const;

export interface NodeEvent {
  readonly kind: (typeof EVENT_KINDS)[number];
  readonly detail: string;
  readonly from: number;
  /** A period that still lasts has no end. */
  readonly until?: number | undefined;
  /** The kernel sent this many packets to the fallback in a period of failing open. */
  readonly unseen?: number | undefined;
}

export interface Entries {
  readonly lookups: readonly Sum[];
  readonly events: readonly NodeEvent[];
}

export interface HistoryFilter {
  readonly since: number;
  /** The filter matches this name and those below it. */
  readonly name?: Name | undefined;
  readonly namespace?: string | undefined;
  /** A pod's name that ends in `*` matches every name that starts so. */
  readonly pod?: string | undefined;
}

const matchesPod = (name: string, pattern: string): boolean =>
  pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : name === pattern;

/** A sum that has lost its name or its asker matches, because the wanted queries may be among its own. */
export function matches(sum: Sum, { since, name, namespace, pod }: HistoryFilter): boolean {
  if (sum.until < since || (name !== undefined && sum.name !== undefined && !isWithin(sum.name, name))) return false;
  if (sum.client === undefined) return true;
  return (namespace ?? sum.namespace) === sum.namespace && (pod === undefined || matchesPod(sum.pod ?? '', pod));
}

const isText = (value: unknown): boolean => typeof value === 'string';
const isTexts = (value: unknown): boolean => Array.isArray(value) && value.every(isText);
const isCount = (value: unknown): boolean => typeof value === 'number' && value >= 0 && value <= 8.64e15;
const optional = (check: (value: unknown) => boolean) => (value: unknown) => value === undefined || check(value);

/** Entries come from files, logs and other versions. Those of an unknown kind or shape are skipped. */
export function isSum(value: unknown): value is Sum {
  const sum: Sum = Object(value);
  return (
    SUM_KINDS.includes(sum.kind) &&
    [sum.from, sum.until, sum.count].every(isCount) &&
    [sum.types, sum.rcodes, sum.addresses ?? [], sum.filters ?? []].every(isTexts) &&
    [sum.name, sum.client, sum.namespace, sum.pod, sum.uid, sum.error].every(optional(isText)) &&
    optional(isCount)(sum.slowestMs)
  );
}

export function isEvent(value: unknown): value is NodeEvent {
  const { kind, detail, from, until, unseen }: NodeEvent = Object(value);
  return EVENT_KINDS.includes(kind) && isText(detail) && isCount(from) && [until, unseen].every(optional(isCount));
}

export function entriesIn(value: unknown): Entries {
  const { lookups, events } = Object(value);
  return {
    lookups: Array.isArray(lookups) ? lookups.filter(isSum) : [],
    events: Array.isArray(events) ? events.filter(isEvent) : [],
  };
}
