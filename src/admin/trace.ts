import { canonicalIp, familyOf, formatEndpoint, isWildcard, parseEndpoint } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import { OperatorError } from '../base/errors.js';
import type { ListenerRole } from '../config/model.js';
import { placeOfPart } from '../config/places.js';
import { namesClusterDns, takes } from '../plan/cluster-dns.js';
import type { ListenerPlan, Plan, ZonePlan } from '../plan/plan.js';
import { claimOn, listenersToServe, zoneServing } from '../plan/routing.js';
import type { Service } from '../server/listener.js';
import type { Resolver } from '../stages/stage.js';
import { pluginOf, type Source } from '../wire/answer.js';
import { read16 } from '../wire/bytes.js';
import { encodeMessage } from '../wire/encode.js';
import { isWithinAny, type Name, reverseName } from '../wire/name.js';
import { CLASS_IN } from '../wire/protocol.js';
import { KnownClient, makeQuery, SELF } from '../wire/query.js';
import { type TracedVerdict, traceVerdict } from './traced-verdict.js';

export interface TraceRequest {
  readonly server: string;
  readonly name: Name;
  readonly type: number;
  /** An `acl` and the filters judge the query by this address. */
  readonly client?: string | undefined;
  /** Without a client, the filters judge the query as that of a pod in this namespace. */
  readonly namespace?: string | undefined;
  /** The query goes past the cache, which it neither reads nor fills. */
  readonly uncached?: boolean | undefined;
}

/** The line of configuration that has decided an answer. A built-in one has no place. */
export interface Rule {
  readonly directive: string;
  readonly place: string | undefined;
  /** CoreDNS forwards the name to these servers. */
  readonly servers?: readonly string[] | undefined;
}

/** A Trace tells `explain` what happened to one query inside the agent. */
export interface Trace {
  readonly listener: string;
  readonly role: ListenerRole;
  readonly zone: Name | undefined;
  /** Only a name that a followed file routes has that file here. */
  readonly routedBy: string | undefined;
  readonly cache: 'hit' | 'stale' | 'miss' | 'off';
  readonly ageSeconds: number;
  readonly source: string;
  readonly via: string | undefined;
  readonly error: string | undefined;
  /** The code of the answer's extended error (RFC 8914). */
  readonly extendedError: number | undefined;
  readonly rule: Rule | undefined;
  readonly verdicts: readonly TracedVerdict[] | undefined;
  readonly durationMs: number;
  /** The reply is a DNS message in base64, so that the agent need not decode its records. */
  readonly reply: string;
}

export interface Traceable {
  readonly plan: Plan;
  readonly services: ReadonlyMap<string, Service & { readonly uncached: ReadonlyMap<ZonePlan, () => Resolver> }>;
}

function findListener(plan: Plan | undefined, server: string): ListenerPlan | undefined {
  const asked = parseEndpoint(server);
  return (plan ? listenersToServe(plan) : []).find(
    ({ endpoint }) =>
      endpoint.port === asked?.port && (endpoint.address === asked.address || isWildcard(endpoint.address)),
  );
}

function ruleOf(plan: Plan | undefined, { server, name }: TraceRequest, source: Source): Rule | undefined {
  const listener = findListener(plan, server);
  const zone = listener && zoneServing(listener, name)?.config;
  if (!zone) return undefined;
  const holdsName = ({ zones }: { zones: readonly Name[] }): boolean => isWithinAny(name, zones);
  const rule = (directive: string, part: object | undefined): Rule => ({ directive, place: placeOfPart(part) });
  if (source === 'acl' || source === 'silence') return rule('acl', zone.acl?.find(holdsName));
  if (source === 'template') return rule(source, zone.templates.find(holdsName));
  if (source === 'kubernetes') return rule(source, zone.kubernetes);
  if (source === 'hosts') {
    const entry = zone.hosts?.entries.find((each) => each.name === name || reverseName(each.address) === name);
    return rule(source, placeOfPart(entry) ? entry : zone.hosts);
  }
  if (source !== 'forward' && source !== 'push') return undefined;
  const forward = zone.forwards.find((each) => takes(each, name));
  const isCoreDns = zone.only || (zone.isFollowed && forward && namesClusterDns(forward));
  return (isCoreDns && plan?.survey && claimOn(plan.survey, name)?.line) || rule('forward', forward);
}

/**
 * Runs a query through the stages of the listener at `server`, as a client's query would go.
 * @param latest This plan equals the serving one, and knows where its lines stand now.
 */
export async function trace(
  serving: Traceable | undefined,
  latest: Plan | undefined,
  request: TraceRequest,
  clock: Clock,
): Promise<Trace> {
  const { server, name, type } = request;
  const listener = findListener(serving?.plan, server);
  const service = listener && serving?.services.get(formatEndpoint(listener.endpoint));
  if (!listener || !service) throw new OperatorError(`this agent is not serving ${server}`);
  const address = canonicalIp(request.client ?? '');
  const client = address ? new KnownClient('udp', familyOf(address), address, 0) : SELF;
  const query = makeQuery({ name, type, class: CLASS_IN }, client, clock.now());
  const { namespace } = request;
  query.pod = address || namespace === undefined ? service.router.hooks?.podOf(query) : { namespace, name: '' };
  const zone = zoneServing(listener, name);
  const uncached = request.uncached && zone ? service.uncached.get(zone)?.() : undefined;
  const answer = await (uncached ? uncached(query) : service.router.resolve(query));
  const cached = answer.stale ? 'stale' : 'hit';
  const verdicts = query.verdicts?.map((verdict) => traceVerdict(verdict, latest?.filters?.filters));
  const blocking = verdicts?.find(({ isEnforced }) => isEnforced);
  return {
    listener: formatEndpoint(listener.endpoint),
    role: listener.role,
    zone: zone?.config.name,
    routedBy: zone?.config.only?.file,
    cache: answer.source === 'cache' ? cached : zone?.config.cache ? 'miss' : 'off',
    ageSeconds: answer.age,
    source: pluginOf(answer.source),
    via: answer.via,
    error: answer.error,
    extendedError: answer.extendedError ? read16(answer.extendedError, 0) : undefined,
    rule: blocking ? { directive: 'filter', place: blocking.place } : ruleOf(latest, request, answer.source),
    verdicts,
    durationMs: clock.now() - query.receivedAt,
    reply: btoa(encodeMessage({ ...answer.decode(), question: query.question })),
  };
}
