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

/** What happened inside the agent to one query. */
export interface Trace {
  readonly listener: string;
  readonly role: ListenerRole;
  readonly zone: Name | undefined;
  /** The file that routes this name, if that is not the agent's own configuration. */
  readonly routedBy: string | undefined;
  readonly cache: 'hit' | 'stale' | 'miss' | 'off';
  readonly ageSeconds: number;
  readonly source: string;
  readonly via: string | undefined;
  readonly error: string | undefined;
  readonly durationMs: number;
  /** The answer as a message, in base64. */
  readonly reply: string;
}

/** The serving plan, and its services by address. */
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
