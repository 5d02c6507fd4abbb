import { Duplex } from 'node:stream';
import dnsPacket from 'dns-packet';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { framed, onFrames } from '../../scripts/lab/client.js';
import { MetricValue } from '../../src/telemetry/metrics.js';
import { TcpPool } from '../../src/transport/tcp-pool.js';
import { FakeClock } from '../support/fake-clock.js';
import { holds } from '../support/properties.js';
import { replyTo } from '../support/replies.js';

/** As docs/internals/upstreams.md gives it. */
const DOCUMENTED_CONNECTIONS = 256;
const TIMEOUT_MS = 3000;
const NEVER = 1e9;

/**
 * A pool in front of an imitated server. The first label of a name is how long the server takes over it.
 * - `serial`: it reads a connection's next query only when it has answered the last, as CoreDNS does.
 * - `closesAfter`: it closes a connection after this many replies.
 * - `accepts`: it serves this many connections at once. It `refuses` the others, or leaves them in its listen queue.
 */
function imitate({ serial, closesAfter = NEVER, accepts = NEVER, refuses, maxAgeMs = 10_000 }) {
  const clock = new FakeClock();
  const open = new Map();
  const bench = { clock, open, mostOpen: 0, writes: 0, calls: [] };
  const isAccepted = (socket) => [...open.keys()].indexOf(socket) < accepts;
  const connect = () => {
    const queue = [];
    let [working, replies] = [0, 0];
    const socket = new Duplex({
      read() {},
      write(bytes, _, done) {
        bench.writes++;
        socket.emit('sent', bytes);
        done();
      },
      destroy(error, done) {
        open.delete(socket);
        if (accepts < NEVER) for (const work of open.values()) work();
        done(error);
      },
    });
    const work = () => {
      while (queue.length > 0 && !(serial && working > 0) && (accepts === NEVER || isAccepted(socket))) {
        const query = queue.shift();
        const tookMs = Number.parseInt(query.questions[0].name, 10);
        working++;
        if (tookMs === NEVER) continue;
        clock.after(tookMs, () => {
          if (socket.destroyed || replies >= closesAfter) return;
          socket.push(framed(replyTo(query)));
          working--;
          if (++replies === closesAfter) clock.after(1, () => socket.destroy());
          else work();
        });
      }
    };
    onFrames(
      { on: (_, handle) => socket.on('sent', handle) },
      (bytes) => queue.push(dnsPacket.decode(bytes)) && work(),
    );
    open.set(socket, work);
    bench.mostOpen = Math.max(bench.mostOpen, open.size);
    clock.after(0, () => (refuses && !isAccepted(socket) ? socket.destroy() : socket.emit('connect')));
    return socket;
  };
  const counters = { reused: new MetricValue(), opened: new MetricValue(), ignored: new MetricValue() };
  bench.pool = new TcpPool({ connect, idleMs: 10_000, maxAgeMs, counters }, clock);
  bench.ask = (needsMs, again = false) => {
    const call = { needsMs, tookMs: NEVER };
    const startedAt = clock.now();
    const request = { question: { name: `${needsMs}.example.`, type: 1, class: 1 }, edns: false };
    const done = (outcome) => {
      stopTimer();
      if (!(outcome instanceof Error)) call.tookMs = clock.now() - startedAt;
    };
    const stopTimer = clock.after(TIMEOUT_MS, bench.pool.send(request, done, again));
    bench.calls.push(call);
  };
  /** Asks for each of these names every `everyMs`. */
  bench.run = async (names, everyMs, forMs) => {
    for (let at = 0; at < forMs; at += everyMs) {
      for (const needsMs of names) bench.ask(needsMs);
      await clock.advance(everyMs);
    }
    await clock.advance(TIMEOUT_MS);
    return bench;
  };
  bench.worstDelayMs = () =>
    Math.max(...bench.calls.filter(({ needsMs }) => needsMs < NEVER).map(({ needsMs, tookMs }) => tookMs - needsMs));
  return bench;
}

const times = (count, needsMs) => Array(count).fill(needsMs);

test.each([
  ['20 stuck names a second', { serial: true }, [NEVER, 1], 50, 0],
  ['more stuck names than there are connections', { serial: true }, [NEVER, NEVER, 1], 10, 0],
  ['50 names a second that take 2.5 s', { serial: true }, [2500], 20, 0],
  ['a stuck name in each large batch', { serial: true }, [...times(20, 1), NEVER, ...times(20, 1)], 500, 120],
  ['a large batch of slow names', { serial: true }, times(100, 300), 1000, 120],
  ['more slow names than there are connections, if the server pipelines', {}, times(4, 2500), 20, 250],
  ['a server that closes after each reply', { serial: true, closesAfter: 1 }, times(40, 1), 500, 30],
  ['a server that accepts ten connections', { serial: true, accepts: 10 }, times(14, 5), 2000, 250],
  ['a server that refuses a third connection', { accepts: 2, refuses: true }, times(30, 50), 2000, 100],
])('no query is held up by %s', async (_, server, names, everyMs, allowedMs) => {
  const bench = await imitate(server).run(names, everyMs, 4000);
  expect(bench.worstDelayMs()).toBeLessThanOrEqual(allowedMs);
  expect(bench.mostOpen).toBeLessThanOrEqual(DOCUMENTED_CONNECTIONS);
});

test('quick queries use one connection, and a large batch leaves in few writes', async () => {
  expect((await imitate({}).run([1], 10, 1000)).mostOpen).toBe(1);
  expect((await imitate({}).run(times(500, 1), 100, 100)).writes).toBe(16);
});

test('whatever the server and the load, open connections stay within the limit, and all close in the end', async () => {
  const server = fc.record({
    serial: fc.boolean(),
    closesAfter: fc.constantFrom(NEVER, NEVER, 1, 7),
    maxAgeMs: fc.constantFrom(0, 100, 10_000),
  });
  const burst = fc.record({
    count: fc.constantFrom(1, 10, 150, 300),
    needsMs: fc.constantFrom(0, 30, 500, 2500, NEVER),
    again: fc.boolean(),
    pauseMs: fc.constantFrom(0, 15, 250, 1100),
  });
  let mostOpen = 0;
  await holds(
    fc.asyncProperty(server, fc.array(burst, { minLength: 2, maxLength: 5 }), async (behaviour, bursts) => {
      const bench = imitate(behaviour);
      for (const { count, needsMs, again, pauseMs } of bursts) {
        for (let index = 0; index < count; index++) bench.ask(needsMs, again);
        await bench.clock.advance(pauseMs);
      }
      bench.pool.close();
      await bench.clock.advance(TIMEOUT_MS + 5000);
      expect(bench.mostOpen).toBeLessThanOrEqual(DOCUMENTED_CONNECTIONS);
      expect([bench.open.size, bench.clock.timers.size]).toEqual([0, 0]);
      mostOpen = Math.max(mostOpen, bench.mostOpen);
    }),
    20,
  );
  expect(mostOpen).toBe(DOCUMENTED_CONNECTIONS);
});
