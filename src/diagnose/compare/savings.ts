import { messageIn } from '../../admin/ask.js';
import type { Trace } from '../../admin/trace.js';
import { parseResolvConf } from '../../config/resolv-conf.js';
import { isWithin, labelsBelow, type Name, under, withoutDot } from '../../wire/name.js';
import { Type } from '../../wire/protocol.js';
import { walkSearchList } from '../explain/search.js';
import { resultOf } from '../explain/step.js';
import { kubeletResolvConf } from '../kubelet.js';
import { isClusterName, type NamedType } from './questions.js';
import type { Asking } from './rounds.js';
import type { Path, Vantage } from './vantage.js';

/** What a pod's lookup costs, with its whole search list. Each figure is the median of the lookups. */
export interface Saving {
  readonly names: 'outside' | 'services';
  readonly lookups: number;
  /** The times are those of a lookup that has been made before. */
  readonly ms: { readonly against: number; readonly server: number };
  /** Each query is one packet that leaves the node, and one that comes back. Only an agent can tell its own. */
  readonly queriesLeaving: { readonly against: number; readonly first?: number; readonly repeat?: number };
}

type Send = (name: Name, type: number) => Promise<{ reply?: string; durationMs: number; via?: string | undefined }>;

const LOOKUPS_OF_KIND = 5;
const ADDRESS_TYPES: readonly number[] = [Type.A, Type.AAAA];

const median = (values: readonly number[]): number => values.toSorted((a, b) => a - b)[(values.length - 1) >> 1];

/** Returns the names as an application would write them. */
function samplesOf(resolved: readonly NamedType[], domain: Name): Record<Saving['names'], string[]> {
  const names = [...new Set(resolved.filter(({ type }) => ADDRESS_TYPES.includes(type)).map(({ name }) => name))];
  const services = under(domain, 'svc');
  const short = names.flatMap((name) => (isWithin(name, services) ? [labelsBelow(name, services)] : []));
  return {
    outside: names.filter((name) => !isClusterName(name, domain)).map(withoutDot),
    services: short.filter(({ length }) => length === 2).map((labels) => labels.join('.')),
  };
}

export async function measureSavings(
  resolved: readonly NamedType[],
  { path, against }: { path: Path; against: string },
  { agent }: Vantage,
  { ask, pace, domain }: Asking,
): Promise<Saving[]> {
  const nodeResolvConf = agent?.status.host
    ? await agent.session.request<string>({ command: 'resolv-conf' }).catch(() => '')
    : '';
  const pod = { namespace: 'default', policy: 'ClusterFirst', hostNetwork: false } as const;
  const kubelet = { nodeResolvConf, clusterDns: [against], clusterDomain: withoutDot(domain) };
  const conf = parseResolvConf(kubeletResolvConf(pod, kubelet).text);

  /** glibc sends both types together, so each candidate takes as long as the slower of them. */
  async function lookUp(written: string, send: Send) {
    const cost = { ms: 0, queries: 0, forwarded: 0 };
    await walkSearchList(written, conf, 'glibc', async (name) => {
      for (const _ of ADDRESS_TYPES) await pace();
      const results = await Promise.all(ADDRESS_TYPES.map((type) => send(name, type)));
      cost.ms += Math.max(...results.map(({ durationMs }) => durationMs));
      cost.queries += results.length;
      cost.forwarded += results.filter(({ via }) => via !== undefined).length;
      return results.map((result, index) => resultOf(messageIn(result), ADDRESS_TYPES[index]));
    });
    return cost;
  }
  async function repeated(written: string, server: string) {
    const send: Send = (name, type) => ask({ server, name, type });
    await lookUp(written, send);
    return lookUp(written, send);
  }
  async function forwarded(written: string, uncached: boolean): Promise<number[]> {
    const session = path.kind === 'agent' ? agent?.session : undefined;
    const request = { command: 'trace', server: path.server, uncached } as const;
    return session
      ? [(await lookUp(written, (name, type) => session.request<Trace>({ ...request, name, type }))).forwarded]
      : [];
  }

  const savings: Saving[] = [];
  const samples = samplesOf(resolved, domain);
  for (const names of ['outside', 'services'] as const) {
    const costs = [];
    for (const written of samples[names].slice(0, LOOKUPS_OF_KIND)) {
      const [theirs, ours] = [await repeated(written, against), await repeated(written, path.server)];
      const [repeat, first] = await Promise.all([forwarded(written, false), forwarded(written, true)]);
      costs.push({ theirs, ours, repeat, first });
    }
    if (costs.length === 0) continue;
    savings.push({
      names,
      lookups: costs.length,
      ms: { against: median(costs.map(({ theirs }) => theirs.ms)), server: median(costs.map(({ ours }) => ours.ms)) },
      queriesLeaving: {
        against: median(costs.map(({ theirs }) => theirs.queries)),
        first: median(costs.flatMap(({ first }) => first)),
        repeat: median(costs.flatMap(({ repeat }) => repeat)),
      },
    });
  }
  return savings;
}
