import { readRetiredCorefile } from '../../config/corefile/retired.js';
import { type Objection, type Survey, surveyCorefile, withClaims } from '../../config/corefile/survey.js';
import { Files } from '../../config/files.js';
import type { Filter } from '../../config/filters.js';
import type { ZoneConfig } from '../../config/model.js';
import type { SourceItem } from '../../config/sources.js';
import type { ClusterDns } from '../../destinations/destinations.js';
import type { Facts } from '../../stages/descriptor.js';
import type { RouteOrigin } from '../plan.js';
import type { Settings } from '../settings.js';
import { aclObjections, surveyForAgent } from './agent.js';
import { agentZoneRoutes, readAgentZones, withDefaultRoot } from './agent-zones.js';
import { besideCoreDns, inPlaceOfCoreDns, withAgents } from './resolver.js';
import { routesOf, SHORTCUTS } from './routes.js';

/** What following adds to a plan. */
interface Following {
  readonly survey?: Survey | undefined;
  readonly routes: readonly RouteOrigin[];
  readonly objections: readonly Objection[];
  readonly faults: readonly string[];
  readonly notices: readonly string[];
  /** The files that we run, and so need again after a bad edit. */
  readonly inputs: readonly SourceItem[];
}

const NOT_FOLLOWING: Following = { routes: [], objections: [], faults: [], notices: [], inputs: [] };

/** Describes each objection that the operator has not accepted. */
export function unaccepted(objections: readonly Objection[], accepted: readonly string[]): string[] {
  const messages = objections.flatMap(({ directive, message }) => {
    if (directive === undefined) return [message];
    const accept = `the chart's clusterCorefile.accept={${directive}}, or --cluster-corefile-accept ${directive}`;
    return accepted.includes(directive)
      ? []
      : [`${message}. Fix: remove the line, or accept the change with ${accept}`];
  });
  return [...new Set(messages)];
}

/** Like CoreDNS, a process keeps the lines of the last Corefile that it could read. Only the shortcuts end. */
async function surveyNow(
  file: string,
  { follow, clusterDomain }: Settings,
  { files, earlierSurvey }: Facts,
): Promise<Survey> {
  const survey = await surveyCorefile({ file, clusterDomain, privatePaths: follow.privatePaths }, files);
  const { fault } = survey;
  if (fault === undefined || !earlierSurvey) return survey;
  const message = `${fault}; every name goes to CoreDNS until the file can be read again`;
  return {
    ...survey,
    zones: withClaims(
      earlierSurvey.zones.map((zone) => ({ ...zone, claims: [] })),
      [{ names: { zones: ['.'] }, reason: fault }],
    ),
    objections: [{ message }],
  };
}

function following(survey: Survey, to: string, objections: readonly Objection[]): Following {
  const routes = routesOf(survey, to);
  const notices = routes.flatMap(({ zones, from, shortcut }) =>
    !shortcut && zones.includes('.') ? [`${from}; names that it may touch go to ${to}`] : [],
  );
  return { ...NOT_FOLLOWING, survey, routes, objections, notices };
}

export async function surveyAsAgent(
  settings: Settings,
  facts: Facts,
  clusterDns: ClusterDns | undefined,
): Promise<Following> {
  const { corefile } = settings.follow;
  if (corefile === undefined) return NOT_FOLLOWING;
  if (!clusterDns) {
    const notice = '--cluster-corefile has no effect without cluster DNS to send its names to: give --cluster-dns';
    return { ...NOT_FOLLOWING, notices: [notice] };
  }
  const survey = surveyForAgent(await surveyNow(corefile, settings, facts), settings);
  const isCoreDns = !settings.embedded && clusterDns.servers.some(({ address }) => settings.kubeDns?.includes(address));
  const found = following(survey, 'cluster DNS', [...survey.objections, ...aclObjections(survey, isCoreDns)]);
  return { ...found, routes: found.routes.filter(({ to }) => !isCoreDns || to !== SHORTCUTS.records) };
}

/** The resolver's zones, with the cluster's Corefile and the agents' file laid over them. */
export async function followAsResolver(
  builtIn: readonly ZoneConfig[],
  settings: Settings,
  facts: Facts,
): Promise<Following & { zones: readonly ZoneConfig[]; filters: readonly Filter[] }> {
  const { follow, clusterDomain } = settings;
  const { corefile: file, agentConfig, kubeDns, privatePaths, substitute } = follow;
  const kept = new Files(facts.files);
  const agent =
    agentConfig === undefined
      ? { zones: [], filters: [], faults: [], notices: [] }
      : await readAgentZones(agentConfig, clusterDomain, kept);
  if (follow.withoutAgentRoot) agent.zones = agent.zones.map(withDefaultRoot);

  let found = NOT_FOLLOWING;
  let zones: readonly ZoneConfig[];
  if (file !== undefined && kubeDns.length > 0) {
    const survey = await surveyNow(file, settings, facts);
    found = following(survey, 'kube-dns', []);
    zones = await besideCoreDns(builtIn, agent.zones, survey, follow);
  } else if (file !== undefined && substitute !== 'without the Corefile') {
    const {
      faults,
      objections,
      zones: blocks,
    } = await readRetiredCorefile({ file, clusterDomain, privatePaths }, kept);
    const route = {
      zones: blocks.map(({ name }) => name),
      names: [],
      to: 'its own blocks',
      from: file,
      shortcut: false,
    };
    found = { ...NOT_FOLLOWING, faults, objections, routes: blocks.length > 0 ? [route] : [] };
    zones = await withAgents(inPlaceOfCoreDns(builtIn, blocks, clusterDomain, follow), agent.zones);
  } else zones = await withAgents(builtIn, agent.zones);
  return {
    ...found,
    zones,
    filters: agent.filters,
    routes: [...found.routes, ...agentZoneRoutes(agent.zones, agentConfig ?? '')],
    // A substitute serves what it can. The faults have been reported by the attempt before it.
    faults: substitute ? [] : [...found.faults, ...agent.faults],
    notices: [...found.notices, ...agent.notices],
    inputs: kept.items,
  };
}
