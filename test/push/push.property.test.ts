import { EventEmitter } from 'node:events';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { onFrames } from '../../scripts/lab/client.js';
import { namespace, service, slice } from '../../scripts/lab/objects.js';
import { KernelBuffer } from '../../src/base/kernel-buffer.js';
import { RecordStore } from '../../src/cluster/store.js';
import { BUSY_HOLD_MS } from '../../src/cluster/subjects.js';
import { FakeClock } from '../support/fake-clock.js';
import { holds } from '../support/properties.js';
import { emptyResolver } from '../support/replica.js';
import { applyEvent, clusterEvent, essence, QUESTIONS } from '../support/small-cluster.js';
import { World } from '../support/world.js';

/** Runs actions in order, each after its own delay: a TCP stream, or one replica's watch. */
function inOrder(clock) {
  let freeAt = 0;
  return (delayMs, action) => {
    freeAt = Math.max(freeAt, clock.now() + delayMs);
    clock.after(freeAt - clock.now(), action);
  };
}

/** An agent under `Immediate`, with an hour's cap, in front of replicas. `choose(n)` decides every delay and route. */
async function simulate(replicaCount, choose, corefile) {
  const clock = new FakeClock();
  const replicas = [];
  for (let index = 0; index < replicaCount; index++)
    replicas.push(Object.assign(await emptyResolver({ clock }, corefile), { watch: inOrder(clock) }));
  const net = { connection: undefined, blackHole: false, dials: 0 };

  const dial = () => (greeting, onMessage, onClose) => {
    net.dials++;
    const [socket, incoming, send] = [new EventEmitter(), new EventEmitter(), inOrder(clock)];
    let open = true;
    onFrames(incoming, (message) => open && onMessage(message.toString('latin1')));
    socket.writableLength = 0;
    socket.write = (bytes, encoding) =>
      net.blackHole || send(choose(60), () => incoming.emit('data', Buffer.from(bytes, encoding)));
    socket.destroy = () => {
      socket.emit('close');
      send(0, () => open && onClose());
    };
    socket.destroySoon = socket.destroy;
    net.connection = socket;
    replicas[choose(replicaCount)].sockets
      .get('127.0.0.11:53')
      .content.onStateful(greeting, socket, { address: '10.0.0.1' }, new KernelBuffer(socket));
    return () => {
      open = false;
      socket.emit('close');
    };
  };
  const agent = await World.serving({ mode: 'Required' }, { clock, dial });
  agent.fallback = (_query, _protocol, bytes) => {
    // The answer is made now and delivered later, so a push can overtake it.
    const call = replicas[choose(replicaCount)].sendBytes(Buffer.from(bytes), { tcp: true });
    const delayMs = 1 + choose(150);
    return { delayMs, raw: new Promise((resolve) => clock.after(delayMs, () => resolve(call.bytes))) };
  };
  const change = (event) => {
    for (const replica of replicas) replica.watch(choose(300), () => applyEvent(replica.store, event));
  };
  return { clock, replicas, agent, net, change };
}

const step = fc.oneof(
  {
    weight: 4,
    arbitrary: clusterEvent.map(
      (event) =>
        ({ change }) =>
          change(event),
    ),
  },
  {
    weight: 8,
    arbitrary: fc.constantFrom(...QUESTIONS).map(
      (question) =>
        ({ agent }) =>
          agent.send(...question),
    ),
  },
  {
    weight: 6,
    arbitrary: fc.nat(200).map(
      (ms) =>
        ({ clock }) =>
          clock.advance(ms),
    ),
  },
  { weight: 1, arbitrary: fc.constant(({ net }) => net.connection.destroy()) },
);

test('lagging replicas, reordering and reconnects leave no old answer cached and no real name denied', async () => {
  await holds(
    fc.asyncProperty(
      fc.array(step, { maxLength: 80, size: 'max' }),
      fc.infiniteStream(fc.noBias(fc.nat(9999))),
      async (steps, choices) => {
        const world = await simulate(3, (count) => choices.next().value % count);
        const { agent, clock, replicas } = world;
        for (const act of steps) await act(world);
        await clock.advance(600);
        while (!agent.applier.subscription.live) await clock.advance(200);
        await clock.advance(600 + BUSY_HOLD_MS);
        for (const question of QUESTIONS)
          expect(essence(await agent.ask(...question)), question[0]).toEqual(
            essence(await replicas[0].ask(...question)),
          );
      },
    ),
    150,
  );
});

const NEW_SERVICE = { object: service('a/x', '10.0.0.1') };
const NAME = 'x.a.svc.cluster.local';

test('search-list names are denied on the node with the right SOA, and what has not changed stays cached', async () => {
  const { agent, replicas, clock, change } = await simulate(1, () => 0);
  change(NEW_SERVICE);
  await clock.advance(10);
  for (const suffix of ['a.svc.cluster.local', 'svc.cluster.local', 'cluster.local', 'b.pod.cluster.local']) {
    const { rcode, authority } = await agent.ask(`www.example.${suffix}`);
    expect([rcode, authority]).toEqual(['NXDOMAIN', (await replicas[0].ask(`www.example.${suffix}`)).authority]);
  }
  await agent.ask(NAME);
  change({ object: service('a/y', '10.0.0.2') });
  await clock.advance(10);
  await agent.ask(NAME);
  expect(agent.asked.map(({ name }) => name)).toEqual([NAME]);
});

test.each([
  ['the subscription falls silent', ({ net }) => Object.assign(net, { blackHole: true }), 'connecting'],
  [
    "the resolver's own watch is down",
    ({ replicas }) => Object.defineProperty(replicas[0].source, 'live', { value: false }),
    'behind',
  ],
])('when %s, the agent asks again, even for what it had denied itself', async (_, breakIt, state) => {
  const world = await simulate(1, () => 0);
  const { agent, clock, change, net } = world;
  await clock.advance(10);
  expect((await agent.ask(NAME)).rcode).toBe('NXDOMAIN');
  breakIt(world);
  await clock.advance(2600);
  expect([agent.applier.subscription.state, agent.asked.length]).toEqual([state, 0]);
  change(NEW_SERVICE);
  await clock.advance(10);
  expect((await agent.ask(NAME)).data).toEqual(['10.0.0.1']);
  await agent.ask(NAME);
  expect(agent.asked).toHaveLength(1);
  await clock.advance(120_000);
  expect(net.dials).toBeLessThan(25);
});

test.each([
  ['', '', true],
  [
    'rewrite name pear.example x.a.svc.cluster.local\ntemplate ANY ANY reddog.microsoft.com\nhosts /dev/null {\n10.0.0.1 node1\nfallthrough\n}',
    '',
    true,
  ],
  ['rewrite name old.a.svc.cluster.local x.a.svc.cluster.local', '', false],
  ['rewrite name regex (.*)-old(.*) {1}{2}', '', false],
  ['hosts /dev/null {\n10.0.0.1 static.a.svc.cluster.local\nfallthrough\n}', '', false],
  ['template ANY AAAA', '', false],
  ['autopath @kubernetes', '', false],
  ['', 'fallthrough', false],
  ['}\nlegacy.svc.cluster.local {\nwhoami\n}\ncluster.local {', '', false],
])('with %j and %j in the Corefile, local denials are %s', async (directives, option, deniable) => {
  const { agent, clock } = await simulate(
    1,
    () => 0,
    `. {\n${directives}\nkubernetes cluster.local {\n${option}\n}\n}`,
  );
  await clock.advance(10);
  expect(agent.applier.subscription).toMatchObject({ live: true, mayDeny: deniable });
});

test('a resolver that has come back without records costs the agent no stale answer', async () => {
  const { agent, replicas, clock, change, net } = await simulate(1, () => 0);
  change(NEW_SERVICE);
  await clock.advance(10);
  await agent.ask(NAME);
  net.connection.destroy();
  applyEvent(replicas[0].store, { ...NEW_SERVICE, deleted: true });
  Object.defineProperties(replicas[0].source, { live: { value: false }, state: { value: 'empty' } });
  await clock.advance(60_000);
  expect([agent.applier.subscription.state, (await agent.ask(NAME)).data]).toEqual(['behind', ['10.0.0.1']]);
});

test('a subscriber is sent no name, and one that does not read is dropped', async () => {
  const { replicas, clock, change, net } = await simulate(1, () => 0);
  const sent = [];
  await clock.advance(10);
  net.connection.write = (bytes) => sent.push(bytes);
  change({ object: service('secret/payroll', '10.0.0.1') });
  await clock.advance(10);
  expect(Buffer.concat(sent).length).toBeGreaterThan(40);
  expect(Buffer.concat(sent).toString('latin1')).not.toMatch(/secret|payroll/);
  net.connection.writableLength = 1e6;
  await clock.advance(1000);
  expect([
    replicas[0].publisher.size,
    await replicas[0].runtime.metric('neardns_overflow_total', { limit: 'subscriber_backlog' }),
  ]).toEqual([0, 1]);
});

test('a Service that changes constantly is fetched about once a second, and single changes still arrive at once', async () => {
  const { agent, clock, change } = await simulate(1, (count) => Math.min(count - 1, 5));
  const moveTo = (host) => change({ object: slice('a/x', [`10.1.0.${host}`]) });
  change({ object: service('a/x', 'None') });
  for (let step = 1; step <= 200; step++) {
    moveTo(step);
    for (let query = 0; query < 2; query++) {
      agent.send(NAME);
      await clock.advance(50);
    }
  }
  expect(agent.asked.length).toBeLessThan(400 / 10);
  await clock.advance(BUSY_HOLD_MS);
  expect((await agent.ask(NAME)).data).toEqual(['10.1.0.200']);

  await clock.advance(10_000);
  for (const host of [201, 202, 203]) {
    moveTo(host);
    await clock.advance(20);
    expect((await agent.ask(NAME)).data).toEqual([`10.1.0.${host}`]);
  }
});

test('the deletion of a Service that changes constantly arrives at once', async () => {
  const { agent, clock, change } = await simulate(1, () => 0);
  for (let step = 1; step <= 20; step++) {
    change({ object: service('a/x', `10.0.0.${step}`) });
    await clock.advance(10);
  }
  expect((await agent.ask(NAME)).data).toEqual(['10.0.0.20']);
  change({ ...NEW_SERVICE, deleted: true });
  await clock.advance(10);
  expect((await agent.ask(NAME)).rcode).toBe('NXDOMAIN');
});

test.each(['namespaces a', 'namespace_labels tier=open'])('with %s, a hidden Service is not pushed', async (filter) => {
  const { replicas, clock, change, agent } = await simulate(
    1,
    () => 0,
    `. {\nkubernetes cluster.local {\n${filter}\n}\n}`,
  );
  const pushed = async (...objects) => {
    for (const object of objects) change({ object });
    await clock.advance(100);
    const subjects = [...replicas[0].store.digests.subjects()];
    return subjects.map((subject) => [subject, agent.applier.subscription.digestOf(subject)]);
  };
  const before = await pushed(namespace('a', { tier: 'open' }), service('a/x', '10.0.0.1'));
  expect(before.map(([, digest]) => digest)).toEqual(Array(3).fill(expect.any(Number)));
  expect(await pushed(namespace('b'), service('b/x', '10.0.0.2'), slice('b/x', ['10.0.0.3']))).toEqual(before);
});

test('as labels hide and expose namespaces, the table is that of a cluster with only the exposed ones', () => {
  const relabel = fc
    .tuple(fc.constantFrom('a', 'b'), fc.boolean())
    .map(([name, isOpen]) => ({ object: namespace(name, isOpen ? { tier: 'open' } : {}) }));
  const tableOf = ({ digests }) => new Map([...digests.subjects()].map((each) => [each, digests.digestOf(each)]));
  return holds(
    fc.property(fc.array(fc.oneof(clusterEvent, relabel), { maxLength: 20, size: 'max' }), (events) => {
      const [filtered, exposed] = [
        new RecordStore({ namespaceLabels: [{ key: 'tier', negated: false }] }),
        new RecordStore(),
      ];
      for (const event of events) applyEvent(filtered, event);
      for (const event of events) {
        const { namespace: space, name } = event.object.metadata;
        if (filtered.isExposed(space ?? name)) applyEvent(exposed, event);
      }
      expect(tableOf(filtered)).toEqual(tableOf(exposed));
    }),
  );
});
