import { Duplex } from 'node:stream';
import dnsPacket from 'dns-packet';
import { expect, test } from 'vitest';
import { framed } from '../../scripts/lab/client.js';
import { MetricValue } from '../../src/telemetry/metrics.js';
import { ConnectionBudget } from '../../src/transport/connection-budget.js';
import { TcpPool } from '../../src/transport/tcp-pool.js';
import { FakeClock } from '../support/fake-clock.js';
import { replyTo } from '../support/replies.js';
import { World } from '../support/world.js';

/** A Service address that leads each new connection to the next of these backends. */
function behindService(backends) {
  const clock = new FakeClock();
  const connect = () => {
    const backend = backends.shift();
    const socket = new Duplex({
      read() {},
      write(bytes, _, done) {
        if (backend === 'alive') this.push(framed(replyTo(dnsPacket.decode(bytes.subarray(2)))));
        done();
      },
    });
    if (backend === 'alive') clock.after(0, () => socket.emit('connect'));
    if (backend === 'dead') clock.after(1, () => socket.destroy(new Error('refused')));
    return socket;
  };
  const pool = new TcpPool(
    {
      connect,
      idleMs: 1000,
      maxAgeMs: 0,
      counters: { reused: new MetricValue(), opened: new MetricValue(), ignored: new MetricValue() },
    },
    clock,
  );
  return async () => {
    const startedAt = clock.now();
    let result = 'nothing';
    pool.send({ question: { name: 'a.', type: 1, class: 1 }, edns: false }, (outcome) => {
      result = outcome.message ?? `answered after ${clock.now() - startedAt} ms`;
    });
    await clock.advance(3000);
    return result;
  };
}

test('a Service address that still leads to a dead pod, or to a lost node, fails no query', async () => {
  const ask = behindService(['alive', ...Array(6).fill('dead'), 'alive', 'lost', 'lost', 'alive']);
  expect([await ask(), await ask(), await ask()]).toEqual([
    'answered after 0 ms',
    'answered after 6 ms',
    'answered after 375 ms',
  ]);
});

test('a server that has never answered is given up after five connections', async () => {
  expect(await behindService([...Array(5).fill('dead'), 'alive'])()).toBe('refused');
});

test('a query has one budget of sends for an upstream, however many layers try it again', async () => {
  const world = new World();
  let [sends, isClosing] = [0, false];
  const connect = () =>
    new Duplex({
      read() {},
      write(bytes, _, done) {
        const query = dnsPacket.decode(bytes.subarray(2));
        if (query.questions[0].name === 'lost.example') sends++;
        // Each loss takes long enough for the repeats after silence to join in.
        if (isClosing) world.clock.after(150, () => this.destroy());
        else world.clock.after(0, () => this.push(framed(replyTo(query))));
        done();
      },
    });
  const counters = { reused: new MetricValue(), opened: new MetricValue(), ignored: new MetricValue() };
  const pool = new TcpPool({ connect, idleMs: 1000, maxAgeMs: 0, counters }, world.clock);
  world.openTransports = () => ({ udp: pool, tcp: pool });
  await world.configure('. {\n forward . 10.0.0.1 {\n force_tcp\n }\n}');
  expect((await world.ask('first.example')).rcode).toBe('NOERROR');
  isClosing = true;
  expect((await world.ask('lost.example')).rcode).toBe('SERVFAIL');
  await world.clock.advance(20_000);
  // The twelve resends come on top of at most three tries, each with and without EDNS.
  expect(sends).toSatisfy((count) => count > 12 && count <= 12 + 3 * 2);
});

test('silent servers share one bound on connections, leave room for another server, and give it all back', async () => {
  const [clock, budget] = [new FakeClock(), new ConnectionBudget(110)];
  const servers = Array.from({ length: 11 }, () => {
    const sockets = [];
    const connect = () => sockets[sockets.push(new Duplex({ read() {}, write: (_, __, done) => done() })) - 1];
    const counters = { reused: new MetricValue(), opened: new MetricValue(), ignored: new MetricValue() };
    const pool = new TcpPool({ ...budget.share(connect), idleMs: 1000, maxAgeMs: 0, counters }, clock);
    return {
      ask: () => pool.send({ question: { name: 'a.', type: 1, class: 1 }, edns: false }, () => {}, true),
      held: () => sockets.filter(({ destroyed }) => !destroyed).length,
    };
  });
  const [last, ...silent] = servers;
  const cancels = Array.from({ length: 100 }, () => silent.map(({ ask }) => ask())).flat();
  for (let query = 0; query < 100; query++) last.ask();
  expect(servers.map(({ held }) => held())).toEqual([5, ...Array(10).fill(10)]);
  for (const cancel of cancels) cancel();
  await clock.advance(0);
  for (let query = 0; query < 100; query++) last.ask();
  expect(last.held()).toBe(55);
});
