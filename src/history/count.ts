import { memoizeWeakly } from '../base/memoize.js';
import { rcodes, types } from '../wire/protocol.js';
import type { Pod, Query } from '../wire/query.js';
import type { Asker, Sum } from './entries.js';
import { keyOfAsker, type Sums, withItem } from './sums.js';

const askerOf = (pod: Pod | undefined, client?: string): Asker => ({
  client,
  namespace: pod?.namespace,
  pod: pod?.name,
  uid: pod?.uid,
});

const keyOfPod = memoizeWeakly((pod: Pod) => keyOfAsker(askerOf(pod)));

/** Counts one query, and returns the sum that has taken it. */
export function countQuery(sums: Sums, query: Query, rcode: number, wallTime: number): Sum {
  const { pod, client, name } = query;
  const sum =
    sums.find(pod ? keyOfPod(pod) : client.address, name) ?? sums.open(askerOf(pod, client.address), name, wallTime);
  sum.count++;
  sum.until = wallTime;
  sum.types = withItem(sum.types, types.name(query.type));
  sum.rcodes = withItem(sum.rcodes, rcodes.name(rcode));
  return sum;
}
