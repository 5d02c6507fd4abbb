import { formatEndpoint, isWildcard, parseEndpoint } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import { OperatorError } from '../base/errors.js';
import type { ListenerRole } from '../config/model.js';
import type { ListenerPlan, Plan } from '../plan/plan.js';
import type { Service } from '../server/listener.js';
import { pluginOf } from '../wire/answer.js';
import { encodeMessage } from '../wire/encode.js';
import type { Name } from '../wire/name.js';
import { CLASS_IN } from '../wire/protocol.js';
import { makeQuery, SELF } from '../wire/query.js';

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
  readonly durationMs: number;
  /** The reply is a DNS message in base64, so that the agent need not decode its records. */
  readonly reply: string;
}

export interface Traceable {
  readonly plan: Plan;
  readonly services: ReadonlyMap<string, Service>;
}

function findListener(listeners: readonly ListenerPlan[], server: string): ListenerPlan | undefined {
  const asked = parseEndpoint(server);
  return listeners.find(
    ({ endpoint }) =>
      endpoint.port === asked?.port && (endpoint.address === asked.address || isWildcard(endpoint.address)),
  );
}

/** Runs a query through the stages of the listener at `server`, as a client's query would go. */
export async function trace(
  serving: Traceable | undefined,
  server: string,
  name: Name,
  type: number,
  clock: Clock,
): Promise<Trace> {
  const listener = findListener(serving?.plan.listeners ?? [], server);
  const router = listener && serving?.services.get(formatEndpoint(listener.endpoint))?.router;
  if (!listener || !router) throw new OperatorError(`this agent is not serving ${server}`);
  const query = makeQuery({ name, type, class: CLASS_IN }, SELF, clock.now());
  const { zone, only, resolve } = router.route(query);
  const answer = await resolve(query);
  const hasCache = listener.zones.some(({ config }) => config.name === zone && config.only === only && config.cache);
  const cached = answer.stale ? 'stale' : 'hit';
  return {
    listener: formatEndpoint(listener.endpoint),
    role: listener.role,
    zone,
    routedBy: only?.file,
    cache: answer.source === 'cache' ? cached : hasCache ? 'miss' : 'off',
    ageSeconds: answer.age,
    source: pluginOf(answer.source),
    via: answer.via,
    error: answer.error,
    durationMs: clock.now() - query.receivedAt,
    reply: btoa(encodeMessage({ ...answer.decode(), question: query.question })),
  };
}
