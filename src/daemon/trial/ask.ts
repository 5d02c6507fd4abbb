import { Writable } from 'node:stream';
import { type Clock, within } from '../../base/clock.js';
import { Log } from '../../base/log.js';
import type { Destination } from '../../destinations/destinations.js';
import { isOwn } from '../../destinations/server-discovery.js';
import { namesOwnServers, type Way } from '../../plan/changes.js';
import { type ResourceContext, Resources } from '../../resources/resources.js';
import { forwardStageOf } from '../../stages/forward/descriptor.js';
import { nobodyAnswers, type Resolver } from '../../stages/stage.js';
import { Metrics } from '../../telemetry/metrics.js';
import type { OpenTransports } from '../../transport/network.js';
import type { UpstreamNetwork } from '../../upstream/open-upstreams.js';
import { type Answer, failure } from '../../wire/answer.js';
import type { Question } from '../../wire/message.js';
import { Rcode } from '../../wire/protocol.js';
import { makeQuery, SELF } from '../../wire/query.js';

export interface TrialNetwork {
  readonly openTransports: OpenTransports;
  readonly clock: Clock;
  /** The trial stops asking when this resolves. */
  readonly ended?: Promise<unknown>;
}

export interface Errand {
  readonly way: Way;
  readonly questions: readonly Question[];
}

/** glibc has given up by now, whatever `--upstream-timeout` is. */
const MAX_WAIT_MS = 5000;

/** The serving plan would answer for a zone that forwards to its own listener, though the new plan would loop. */
function withoutSelf(destination: Destination, { servedOn }: Way): Destination {
  if (destination.kind !== 'fixed') return destination;
  return { ...destination, servers: destination.servers.filter((server) => !isOwn(server, servedOn)) };
}

const LOOPS: Resolver = () => failure(Rcode.SERVFAIL, 'loop', 'every server is an address of this very listener');

async function open(way: Way, context: ResourceContext<UpstreamNetwork>): Promise<Resolver> {
  let resolve = nobodyAnswers;
  for (const spec of way.forwards.toReversed()) {
    const destinations = spec.destinations.map((destination) => withoutSelf(destination, way));
    if (destinations.every((each) => each.kind === 'fixed' && each.servers.length === 0) && namesOwnServers(spec))
      return LOOPS;
    const alone = { ...spec, destinations, loopZone: undefined, isJudged: false, maxConcurrent: 0 };
    resolve = (await forwardStageOf(alone, way.listener.role, context)).stage(resolve);
  }
  return resolve;
}

/**
 * Puts each errand's questions to the plan's own forward stages, on connections that nothing else uses. No cache is
 * involved, and no log or metric sees it.
 * @param isEnough An errand ends early with the first such answer.
 */
export async function ask(
  errands: readonly Errand[],
  isEnough: (answer: Answer) => boolean,
  { openTransports, clock, ended }: TrialNetwork,
): Promise<Answer[][]> {
  const log = new Log(new Writable({ write: (_, __, done) => done() }), clock);
  const resources = new Resources<UpstreamNetwork>({ openTransports, clock, log, metrics: new Metrics() });
  const answers = errands.map((): Answer[] => []);
  const run = (resolve: Resolver, index: number): Promise<unknown> =>
    new Promise((done, fail) => {
      const asked = errands[index].questions.map(async (question) => {
        const answer = await resolve(makeQuery(question, SELF, clock.now()));
        answers[index].push(answer);
        if (isEnough(answer)) done(answer);
      });
      Promise.all(asked).then(done, fail);
    });
  await resources.transact(async (tx) => {
    const resolvers: Resolver[] = [];
    for (const { way } of errands) resolvers.push(await open(way, tx));
    await within(clock, MAX_WAIT_MS, Promise.race([Promise.all(resolvers.map(run)), ...(ended ? [ended] : [])]));
  });
  await resources.transact(async () => undefined);
  return answers.map((each) => [...each]);
}
