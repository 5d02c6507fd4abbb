import { appended, groupBy, NONE } from '../base/lists.js';
import type { Name } from '../wire/name.js';
import type { Asker, Sum, SumKind } from './entries.js';

/** A sum lists no more types, rcodes, addresses or filters than this. */
export const MAX_LISTED = 16;
/** A trim sorts every sum, so a table may grow by this factor between two trims. */
const SLACK = 1.25;
/** This share of a full table says whose queries were left out. */
const NAMELESS_SHARE = 0.1;

/** A pod with two addresses is one asker. */
export const keyOfAsker = ({ client, namespace, pod, uid }: Asker): string =>
  pod === undefined ? (client ?? '') : `${namespace}/${pod} ${uid}`;

export function withItem(list: readonly string[], item: string): readonly string[] {
  return list.length < MAX_LISTED && !list.includes(item) ? appended(list, item) : list;
}

/** Lists never change, so two sums may share one. */
const union = (list: readonly string[], other: readonly string[]): readonly string[] =>
  list.length === 0 && other.length <= MAX_LISTED ? other : other.reduce(withItem, list);

function addTo(total: Sum, sum: Sum): void {
  if (sum.until >= total.until) total.error = sum.error ?? total.error;
  total.from = Math.min(total.from, sum.from);
  total.until = Math.max(total.until, sum.until);
  total.count += sum.count;
  if (sum.slowestMs !== undefined) total.slowestMs = Math.max(total.slowestMs ?? 0, sum.slowestMs);
  total.types = union(total.types, sum.types);
  total.rcodes = union(total.rcodes, sum.rcodes);
  if (sum.filters) total.filters = union(total.filters ?? NONE, sum.filters);
  if (total.name !== undefined && sum.addresses) total.addresses = union(total.addresses ?? NONE, sum.addresses);
}

/** Takes the first of each group, then the second of each, and so on. */
function inTurns(groups: readonly Sum[][]): Sum[] {
  const turns = groups.flatMap((group) => group.map((sum, turn) => ({ sum, turn })));
  return turns.sort((a, b) => a.turn - b.turn).map(({ sum }) => sum);
}

/** Namespaces take turns, and so do the pods of each, so that no flood hides another's one lookup. */
function inFairOrder(sums: readonly Sum[]): Sum[] {
  const busiestFirst = sums.toSorted((a, b) => b.count - a.count);
  const namespaces = groupBy(busiestFirst, ({ namespace }) => namespace);
  return inTurns(namespaces.map((same) => inTurns(groupBy(same, keyOfAsker))));
}

/** A bounded table of sums of one kind. What it cannot hold is still counted, in sums without a name. */
export class Sums {
  size = 0;
  private askers = new Map<string, Map<Name | undefined, Sum>>();

  constructor(
    readonly kind: SumKind,
    private readonly limit = Number.POSITIVE_INFINITY,
  ) {}

  /** The next `open` will trim the table. */
  get isFull(): boolean {
    return this.size >= this.limit * SLACK;
  }

  /** Gives the name's sum. Once an asker has had names left out, its further names share one, which keeps a flood cheap. */
  find(askerKey: string, name: Name): Sum | undefined {
    const names = this.askers.get(askerKey);
    return names?.get(name) ?? names?.get(undefined);
  }

  /** Gives the sum for this asker and name, which is made if there is none. */
  open(asker: Asker, name: Name | undefined, time: number): Sum {
    if (this.isFull) this.trim();
    const known = this.askers.get(keyOfAsker(asker))?.get(name);
    if (known) return known;
    const { client, namespace, pod, uid } = asker;
    const { kind } = this;
    return this.put({
      kind,
      name,
      client,
      namespace,
      pod,
      uid,
      from: time,
      until: time,
      count: 0,
      types: NONE,
      rcodes: NONE,
      addresses: undefined,
      filters: undefined,
      error: undefined,
      slowestMs: undefined,
    });
  }

  add(sum: Sum): void {
    addTo(this.open(sum, sum.name, sum.from), sum);
  }

  addWithoutNames(sums: readonly Sum[]): void {
    for (const sum of sums) addTo(this.open({}, undefined, sum.from), sum);
  }

  all(): Sum[] {
    return [...this.askers.values()].flatMap((names) => [...names.values()]);
  }

  /** Empties the table, and gives no more sums than its limit. */
  take(): Sum[] {
    this.trim();
    const all = this.all();
    this.clear();
    return all;
  }

  trim(limit = this.limit): void {
    if (this.size <= limit) return;
    const all = this.all();
    const room = Math.ceil(limit * NAMELESS_SHARE);
    const kept = new Set(inFairOrder(all.filter(({ name }) => name !== undefined)).slice(0, limit - room - 1));
    const leftOut = new Sums(this.kind);
    this.clear();
    for (const sum of all) {
      if (kept.has(sum)) this.put(sum);
      else addTo(leftOut.open(sum, undefined, sum.from), sum);
    }
    for (const [index, sum] of inFairOrder(leftOut.all()).entries())
      addTo(this.open(index < room ? sum : {}, undefined, sum.from), sum);
  }

  private put(sum: Sum): Sum {
    const key = keyOfAsker(sum);
    const names = this.askers.get(key) ?? new Map();
    this.askers.set(key, names.set(sum.name, sum));
    this.size++;
    return sum;
  }

  private clear(): void {
    this.askers = new Map();
    this.size = 0;
  }
}

/** Adds up sums of one asker and name. The total has any further fields of the first. */
export function totalOf<Each extends Sum>(sums: readonly Each[]): Each {
  const total = { ...sums[0], count: 0, types: NONE, rcodes: NONE, addresses: undefined };
  for (const sum of sums) addTo(total, sum);
  return total;
}
