import dnsPacket from 'dns-packet';
import { expect, test } from 'vitest';
import { UdpPool } from '../../src/transport/udp-pool.js';
import { FakeClock } from '../support/fake-clock.js';

function poolOf(maxSockets = Number.POSITIVE_INFINITY) {
  const [clock, ignored, sockets] = [new FakeClock(), { value: 0 }, []];
  const open = () => sockets.filter(({ isOpen }) => isOpen);
  const openSocket = (receive) => {
    if (open().length >= maxSockets) return undefined;
    const socket = { receive, sent: [], isOpen: true, openedAt: clock.now() };
    sockets.push(socket);
    const send = (bytes) => socket.sent.push({ ...dnsPacket.decode(Buffer.from(bytes, 'latin1')), at: clock.now() });
    return { send, close: () => Object.assign(socket, { isOpen: false }) };
  };
  const pool = new UdpPool(openSocket, clock, ignored);
  const ask = (name) => {
    const outcomes = [];
    const request = { question: { name: `${name}.`, type: 1, class: 1 }, edns: true };
    return { outcomes, cancel: pool.send(request, (outcome) => outcomes.push(outcome)) };
  };
  return { pool, clock, ignored, sockets, open, ask };
}

const reply = (socket, query, change) =>
  socket.receive(dnsPacket.encode({ ...query, type: 'response', ...change }).toString('latin1'));

test.each([
  [5000, 16],
  [50_000, 16],
  [200, 1],
])(
  'at %i queries a second, a port serves %i or more on average, and at most 64 within a second',
  async (rate, least) => {
    const { clock, sockets, open, ask } = poolOf();
    for (let index = 0; index < 10_000; index++) {
      clock.time += 1000 / rate;
      ask(`n${index}`).cancel();
    }
    expect(10_000 / sockets.length).toBeGreaterThanOrEqual(least);
    expect(Math.max(...sockets.map(({ sent }) => sent.length))).toBeLessThanOrEqual(64);
    expect(sockets.filter(({ sent, openedAt }) => sent.at(-1).at >= openedAt + 1000)).toEqual([]);
    expect(new Set(sockets.flatMap(({ sent }) => sent.map(({ id }) => id))).size).toBeGreaterThan(9000);
    await clock.advance(1250);
    expect([open().length, clock.timers.size]).toEqual([0, 0]);
  },
);

test('queries that are not in one burst are spread over many ports', () => {
  const { clock, sockets, ask } = poolOf();
  for (let index = 0; index < 500; index++, clock.time++) ask(`n${index}`);
  expect(sockets.length).toBeGreaterThan(100);
});

test('at a steady rate, ports are opened ahead of their queries, live no longer for that, and go when it ends', async () => {
  const { clock, sockets, open, ask } = poolOf();
  let openedWhileAsking = 0;
  for (let index = 0; index < 500; index++) {
    await clock.advance(10);
    const before = sockets.length;
    ask(`n${index}`).cancel();
    openedWhileAsking += sockets.length - before;
  }
  const used = sockets.filter(({ sent }) => sent.length > 0);
  expect(openedWhileAsking).toBeLessThan(used.length / 2);
  expect(used.filter(({ sent, openedAt }) => sent[0].at > openedAt + 250 || sent.at(-1).at >= openedAt + 1000)).toEqual(
    [],
  );
  await clock.advance(1250);
  expect([open().length, clock.timers.size]).toEqual([0, 0]);
});

test('a reply needs the port, the ID and the question of its own query', () => {
  const { clock, sockets, ignored, ask } = poolOf();
  const [a, b] = [ask('a'), ask('b')];
  while (sockets.length < 2) {
    clock.time++;
    ask('other').cancel();
  }
  const [queryA, queryB] = sockets[0].sent;
  reply(sockets[1], queryA);
  reply(sockets[0], queryA, { id: queryB.id });
  expect([a.outcomes, b.outcomes, ignored.value]).toEqual([[], [], 2]);
  for (const query of [queryB, queryA, queryA]) reply(sockets[0], query);
  expect([...a.outcomes, ...b.outcomes].map(({ question }) => question.name)).toEqual(['a.', 'b.']);
});

test('a retired port stays open until its last query ends', async () => {
  const { pool, clock, sockets, ask } = poolOf();
  const slow = ask('slow');
  await clock.advance(5000);
  pool.close();
  expect(sockets[0].isOpen).toBe(true);
  reply(sockets[0], sockets[0].sent[0]);
  expect([slow.outcomes.length, sockets[0].isOpen]).toEqual([1, false]);
});

test("a shared port's error fails only the query that causes it again", () => {
  const { sockets, open, ask } = poolOf();
  const queries = { barred: ask('barred'), fine: ask('fine') };
  const error = new Error('EPERM');
  sockets[0].receive(error);
  const own = (name) => sockets.slice(1).find(({ sent }) => sent.length === 1 && sent[0].questions[0].name === name);
  own('barred').receive(error);
  reply(own('fine'), own('fine').sent[0]);
  expect([queries.barred.outcomes, queries.fine.outcomes[0].question.name, open()]).toEqual([[error], 'fine.', []]);
});

test('at the bound on sockets, queries share the open ones, and fail only when those are used up', async () => {
  const { clock, sockets, ask } = poolOf(2);
  const queries = Array.from({ length: 130 }, (_, index) => {
    clock.time++;
    return ask(`n${index}`);
  });
  await clock.advance(0);
  expect(sockets.map(({ sent }) => sent.length)).toEqual([64, 64]);
  expect(queries.flatMap(({ outcomes }) => outcomes)).toEqual([expect.any(Error), expect.any(Error)]);
});
