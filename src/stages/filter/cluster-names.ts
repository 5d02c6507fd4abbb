import { namespaceKey, type StampTable, subjectOf } from '../../cluster/subjects.js';
import { type Name, REVERSE_ZONES, zoneBytes } from '../../wire/name.js';
import type { Labels } from './labels.js';
import type { Rules } from './rules.js';

const [IPV4_REVERSE, IPV6_REVERSE] = REVERSE_ZONES.map(zoneBytes);

export const isReverse = (name: Labels): boolean =>
  name.countBefore(IPV4_REVERSE) >= 0 || name.countBefore(IPV6_REVERSE) >= 0;

/** Knows where a namespace stands in the names of Services and pods. */
export class ClusterNames {
  private readonly domains: readonly Uint8Array[];

  /** @param table Gives what the process knows of the cluster's namespaces, if anything. */
  constructor(
    domains: readonly Name[],
    private readonly table: () => StampTable | undefined,
  ) {
    this.domains = domains.map(zoneBytes).sort((a, b) => b.length - a.length);
  }

  /** Returns how many labels come before the cluster domain, or -1 for an outside name. */
  depthOf(name: Labels): number {
    const { domains } = this;
    for (let index = 0; index < domains.length; index++) {
      const depth = name.countBefore(domains[index]);
      if (depth >= 0) return depth;
    }
    return -1;
  }

  /** Returns the name's namespace if the filter hides it. Nothing but the name decides, so existence does not show. */
  hiddenNamespace(name: Labels, { sees }: Rules, own: string | undefined): string | undefined {
    const depth = sees ? this.depthOf(name) : -1;
    if (!sees || depth < 2) return undefined;
    const isService = name.is(depth - 1, 'svc');
    if (!isService && !name.is(depth - 1, 'pod')) return undefined;
    if (own !== undefined && name.is(depth - 2, own)) return undefined;
    if (isService && depth > 2 && name.is(depth - 2, 'default') && name.is(depth - 3, 'kubernetes')) return undefined;
    const namespace = name.text(depth - 2);
    return sees(namespace) ? undefined : namespace;
  }

  /** A search list makes a namespace out of the last label of every outside name. */
  isSurelyAbsent(namespace: string): boolean {
    const table = this.table();
    return table?.live === true && table.digestOf(subjectOf(namespaceKey(namespace))) === 0;
  }
}
