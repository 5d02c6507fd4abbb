import { inSlices, mapInSlices } from '../../base/slices.js';
import { type Domains, type Filter, namespaceMatcher } from '../../config/filters.js';
import type { Metrics, MetricValue } from '../../telemetry/metrics.js';
import type { FilterKey, Verdict } from '../../wire/verdict.js';
import { DomainSet } from './domain-set.js';
import type { Labels } from './labels.js';
import { domainsIn, type List } from './lists.js';

/** The domains of one list file, or those that the filter itself has. */
interface Source {
  readonly file: string | undefined;
  readonly domains: DomainSet;
}

async function sourcesOf({ written, files }: Domains, lists: readonly List[]): Promise<Source[]> {
  const own = await inSlices(DomainSet.of(written.map(({ domain }, index) => [domain, index + 1] as const)));
  const contents = lists.flatMap(({ path, content }) => (files.includes(path) && content) || []);
  const listed = await mapInSlices(contents, async (content) => ({
    file: content.path,
    domains: await domainsIn(content),
  }));
  return [{ file: undefined, domains: own }, ...listed].filter(({ domains }) => domains.size > 0);
}

/** One filter, in the form that judges a name. */
export class Rules {
  readonly isEnforced: boolean;
  readonly appliesTo: (namespace: string) => boolean;
  /** Without this test, every namespace is visible. */
  readonly sees: ((namespace: string) => boolean) | undefined;
  readonly counters: Partial<Record<FilterKey, MetricValue>> = {};

  private constructor(
    readonly filter: Filter,
    readonly denied: readonly Source[],
    readonly allowed: readonly Source[] | undefined,
    metrics: Metrics,
  ) {
    const { name, action, namespaces = ['*'], seeNamespaces } = filter;
    this.isEnforced = action === 'Enforce';
    this.appliesTo = namespaceMatcher(namespaces);
    this.sees = seeNamespaces && namespaceMatcher(seeNamespaces);
    const help = 'Queries that a filter has denied, or would deny if it were enforced.';
    for (const key of ['deny', 'allow', 'seeNamespaces'] as const)
      if (filter[key])
        this.counters[key] = metrics.counter('neardns_filtered_queries_total', help, { filter: name, key, action });
  }

  static async of(filter: Filter, lists: readonly List[], metrics: Metrics): Promise<Rules> {
    const denied = filter.deny ? await sourcesOf(filter.deny, lists) : [];
    return new Rules(filter, denied, filter.allow && (await sourcesOf(filter.allow, lists)), metrics);
  }

  denial(name: Labels): Verdict | undefined {
    const { denied } = this;
    for (let index = 0; index < denied.length; index++) {
      const position = denied[index].domains.find(name);
      if (position > 0) return { ...this.verdict('deny'), entry: { file: denied[index].file, position } };
    }
    return undefined;
  }

  allows(name: Labels): boolean {
    const { allowed } = this;
    if (!allowed) return true;
    for (let index = 0; index < allowed.length; index++) if (allowed[index].domains.find(name) > 0) return true;
    return false;
  }

  verdict(key: FilterKey, isNeedless = false): Verdict {
    return { filter: this.filter.name, isEnforced: this.isEnforced, key, isNeedless };
  }
}
