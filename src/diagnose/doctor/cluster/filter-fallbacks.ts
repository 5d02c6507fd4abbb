import { dataDigest } from '../../../base/digest.js';
import { listSome } from '../../../base/text.js';
import { type Filter, failsClosed } from '../../../config/filters.js';
import type { Report } from '../../report.js';
import { type AgentInCluster, settingOf } from '../installed-agents.js';

const MAX_NAMES_SHOWN = 5;
const ACCEPT = 'Or accept that, with "failOpen": true in the filter';

const forEveryone = ({ config }: AgentInCluster): Filter[] =>
  config?.filters?.filter((filter) => failsClosed(filter) && !filter.namespaces) ?? [];

function titleOf(filters: readonly Filter[]): string {
  const names = filters.map(({ name }) => name);
  return `the ${names.length > 1 ? 'filters' : 'filter'} ${listSome(names, MAX_NAMES_SHOWN)}`;
}

function followsAgents({ fallback }: AgentInCluster): boolean {
  const isFollowing = ({ spec = { containers: [] } }: NonNullable<typeof fallback>['pods'][number]): boolean =>
    (settingOf(spec, 'agent-config', spec.containers[0]) ?? 'none') !== 'none';
  return fallback?.isResolver === true && fallback.pods.every(isFollowing);
}

/** Reports each way in which a filter for everyone would lapse while no agent answers. */
export function checkFilterFallbacks(agent: AgentInCluster, all: readonly AgentInCluster[], report: Report): void {
  const filters = forEveryone(agent);
  if (filters.length === 0) return;
  const { fallback, pool, pod } = agent;
  const lapse = (lapsing: readonly Filter[], where: string, fix: string): void =>
    report.find(
      'fallback-does-not-filter',
      `while no agent answers, ${where} does not apply ${titleOf(lapsing)}`,
      `${fix}. ${ACCEPT}`,
    );
  // The resolver reads the file of the agents that are in no pool.
  const atResolver = all.flatMap((each) => (each.pool ? [] : forEveryone(each))).map(dataDigest);
  const poolOnly = filters.filter((filter) => !atResolver.includes(dataDigest(filter)));
  const service = `the fallback ${fallback?.namespace}/${fallback?.name}`;
  if (!fallback) report.skip(`${titleOf(filters)} at the fallback`, "the agents' cluster DNS is not known");
  else if (!followsAgents(agent))
    lapse(filters, service, "fall back on our resolver, with the agents' file as its --agent-config");
  else if (poolOnly.length > 0) lapse(poolOnly, service, `move it from the pool ${pool} to agent.filters`);
  else report.pass(`${service} applies ${titleOf(filters)}; kube-dns, which answers if that is down too, does not`);
  if (!pod || settingOf(pod.spec, 'node-listen') !== 'none')
    lapse(
      filters,
      "the node listener's fallback, which is the node's own servers,",
      'if no node names that listener, remove it with agent.nodeListen=[] or --node-listen none',
    );
}
