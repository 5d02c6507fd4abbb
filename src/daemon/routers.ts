import { type Endpoint, formatEndpoint } from '../base/address.js';
import { pauseIfDue } from '../base/slices.js';
import { directivesOf } from '../config/corefile/directives.js';
import { HEALTH_CHECK_NAME } from '../config/defaults.js';
import type { ZoneConfig } from '../config/model.js';
import type { ListenerPlan, ZonePlan } from '../plan/plan.js';
import type { ResourceKind, Transaction } from '../resources/resources.js';
import { chaosResolver } from '../server/chaos.js';
import { metadataReader } from '../server/metadata.js';
import { type QueryHooks, Router } from '../server/router.js';
import type { CacheScope } from '../stages/cache/store.js';
import type { BuildContext, StageEnv, ZoneContext } from '../stages/descriptor.js';
import type { Filters } from '../stages/filter/filter.js';
import { stageNamed } from '../stages/order.js';
import { nobodyAnswers, passOn, type Resolver, type Stage } from '../stages/stage.js';
import { ErrorLog } from '../telemetry/error-log.js';
import type { Observer } from '../telemetry/observer.js';
import { QueryLog } from '../telemetry/query-log.js';
import { RequestMetrics } from '../telemetry/request-metrics.js';
import { MAX_UDP_BYTES } from '../wire/protocol.js';
import { replyStyle } from '../wire/render.js';

/** Request counters make their series on first use, so they must outlive a reload for their counts to do so. */
const requestMetrics: ResourceKind<{ readonly server: string; readonly zone: string }, RequestMetrics> = {
  name: 'request metrics',
  open: ({ server, zone }, { metrics }) => new RequestMetrics(metrics, server, zone),
};

const serverLabel = (endpoint: Endpoint): string => `dns://${formatEndpoint(endpoint)}`;

async function observersOf(zone: ZoneConfig, { endpoint, tx, zone: { engine } }: BuildContext): Promise<Observer[]> {
  const metadata = zone.metadata && metadataReader(zone.metadata, engine);
  const site = { address: endpoint.address, maxUdpSize: zone.maxUdpSize ?? MAX_UDP_BYTES, metadata };
  return [
    ...(zone.metrics ? [await tx.use(requestMetrics, { server: serverLabel(endpoint), zone: zone.name })] : []),
    ...(zone.errors ? [new ErrorLog(zone.errors, tx)] : []),
    ...(zone.log.length > 0 ? [new QueryLog(zone.log, tx.log, site)] : []),
  ];
}

async function buildStages({ stages }: ZonePlan, context: BuildContext) {
  const lastFirst: { name: string; stage: Stage }[] = [];
  for (const { name, spec } of stages.toReversed())
    lastFirst.push({ name, stage: await stageNamed(name).build(spec, context) });
  const join = (built: typeof lastFirst): Resolver => built.reduce((next, { stage }) => stage(next), nobodyAnswers);
  return { resolve: join(lastFirst), uncached: () => join(lastFirst.filter(({ name }) => name !== 'cache')) };
}

export interface BuiltRouter {
  readonly router: Router;
  readonly scopes: Map<ZonePlan, CacheScope>;
  /** Gives a zone's stages without its cache, for a trace that is to show where an answer comes from. */
  readonly uncached: Map<ZonePlan, () => Resolver>;
}

/** Builds one listener's router. */
export async function buildRouter(
  { endpoint, role, zones }: ListenerPlan,
  hooks: QueryHooks,
  filters: Filters | undefined,
  tx: Transaction<StageEnv>,
): Promise<BuiltRouter> {
  const server = serverLabel(endpoint);
  const isCounted = zones.some(({ config }) => config.metrics);
  const dropped = isCounted ? [await tx.use(requestMetrics, { server, zone: 'dropped' })] : [];
  const router = new Router([...dropped, hooks], hooks);
  const lookUp: Resolver = (query) => router.resolve(query);
  const scopes = new Map<ZonePlan, CacheScope>();
  const uncached: BuiltRouter['uncached'] = new Map();
  for (const plan of zones) {
    await pauseIfDue();
    const { config, cacheId } = plan;
    const zone: ZoneContext = { name: config.name, cacheId, upstreams: [] };
    const firstServer = serverLabel(plan.firstEndpoint);
    const context = { tx, zone, endpoint, role, server, firstServer, lookUp };
    const built = await buildStages(plan, context);
    // The health check is answered here, and must pass whatever `allow` says.
    const isHealthCheck = config.name === HEALTH_CHECK_NAME && config.forwards.length === 0;
    const filter = filters && !isHealthCheck ? filters.stage(zone.engine) : passOn;
    uncached.set(plan, () => filter(built.uncached()));
    const route = {
      only: config.only,
      isFollowed: config.isFollowed,
      resolve: built.resolve,
      style: replyStyle(config, config.header?.response),
      observers: [...(await observersOf(config, context)), hooks],
    };
    router.add(config.name, route, config.chaos && chaosResolver(config.chaos), filter);
    router.tcpTimeouts = { ...router.tcpTimeouts, ...config.timeouts };
    if (zone.scope) scopes.set(plan, zone.scope);
    const stages = plan.stages.map(({ name }) => name);
    for (const name of directivesOf(config, stages)) {
      const labels = { server, zone: config.name, view: '', name };
      tx.metrics.gauge('coredns_plugin_enabled', 'The stages of each zone.', labels).value = 1;
    }
  }
  return { router, scopes, uncached };
}
