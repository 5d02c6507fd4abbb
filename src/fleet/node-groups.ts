import { groupBy } from '../base/lists.js';
import { listSome } from '../base/text.js';

const MAX_NODES_NAMED = 5;

/** Gathers the nodes of which the same thing is said, most common first. */
export function groupNodes(
  pairs: Iterable<readonly [node: string, text: string]>,
): { text: string; nodes: string[] }[] {
  return groupBy(pairs, ([, text]) => text)
    .map((same) => ({ text: same[0][1], nodes: [...new Set(same.map(([node]) => node))] }))
    .sort((a, b) => b.nodes.length - a.nodes.length);
}

export const nameNodes = (nodes: readonly string[]): string => listSome(nodes, MAX_NODES_NAMED);
