import { once } from 'node:events';
import { connect } from 'node:net';
import { beforeEach, describe, expect, test } from 'vitest';
import {
  describe as decode,
  encodeQuery,
  exchange,
  framed,
  get,
  onFrames,
  splitAddress,
} from '../../scripts/lab/client.js';
import { sleep, until } from '../../scripts/lab/lab.js';
import { a, addresses, always, replyTo } from '../support/replies.js';
import { mockUpstream, rootZone, startAgent, testLab, through } from '../support/servers.js';

function open(server, localAddress) {
  const { host, port } = splitAddress(server);
  const socket = connect({ host, port, localAddress, noDelay: true }).on('error', () => {});
  return Object.assign(socket, { gone: new Promise((resolve) => socket.on('close', resolve)) });
}

function collect(socket) {
  const replies = [];
  onFrames(socket, (message) => replies.push(decode(message)));
  return replies;
}

describe.each([
  ['batched', []],
  ['dgram', ['--no-addon']],
])('on the %s path', (path, flags) => {
  let upstream = {};
  let agent = {};
  beforeEach(async ({ onTestFinished }) => {
    const lab = testLab(onTestFinished);
    upstream = await mockUpstream(lab);
    agent = await startAgent(lab, [...through(upstream), '--upstream-timeout', '30s', ...flags]);
  });

  test('a miss is forwarded, its repeat is a hit, and the path is reported', async ({ skip }) => {
    skip(path === 'batched' && !process.env.CI && agent.output.includes('node:dgram'), 'the add-on is not built');
    for (const options of [{}, {}, { tcp: true }])
      expect(await agent.query('www.example', 'A', options)).toMatchObject({
        data: ['192.0.2.1'],
        flags: ['rd', 'ra'],
      });
    expect(upstream.asked).toHaveLength(1);
    expect(await agent.metric('neardns_io_path', { path })).toBe(1);
    expect([await get(`http://${agent.http}/health`), await agent.ready()]).toEqual([
      { status: 200, body: 'OK' },
      true,
    ]);
  });

  test('each of a burst of clients gets its own answer, and upstream IDs and ports follow no order', async () => {
    upstream.behave = ({ questions: [{ name }] }) => ({ answers: [a(name, `10.0.0.${Number.parseInt(name, 10)}`)] });
    const numbers = Array.from({ length: 150 }, (_, index) => index);
    for (const _ of ['misses', 'hits']) {
      const replies = await Promise.all(numbers.map((id) => agent.query(`${id}.burst.example`, 'A', { id })));
      expect(replies.map(({ id, data }) => `${id} ${data}`)).toEqual(numbers.map((id) => `${id} 10.0.0.${id}`));
    }
    const steps = (values) => new Set(values.slice(1).map((value, index) => value - values[index]));
    expect(steps(upstream.asked.map(({ id }) => id)).size).toBeGreaterThan(130);
    // A port serves 64 queries at most, so 150 need three.
    expect(steps([...new Set(upstream.asked.map(({ port }) => port))]).size).toBeGreaterThanOrEqual(2);
  });

  test('junk, a wrong ID and a wrong question do not hide the true reply', async () => {
    upstream.behave = (query, { send }) => {
      const forged = { answers: [a('true.example', '192.0.2.66')] };
      send(Buffer.from('junk'));
      send(replyTo({ ...query, id: query.id ^ 1 }, forged));
      send(replyTo({ ...query, questions: [{ name: 'other.example', type: 'A' }] }, forged));
      return always('192.0.2.2')(query);
    };
    expect((await agent.query('true.example')).data).toEqual(['192.0.2.2']);
    expect(await agent.metric('neardns_upstream_ignored_replies_total')).toBe(3);
  });

  test('an oversized datagram is accepted, and a cut-off one is asked again over TCP', async () => {
    upstream.behave = (query, { protocol, send }) => {
      const [{ name }] = query.questions;
      const parts = { answers: addresses(name, 100) };
      return name === 'cut.example' && protocol === 'udp' ? void send(replyTo(query, parts).subarray(0, 500)) : parts;
    };
    for (const name of ['big.example', 'cut.example'])
      expect((await agent.query(name, 'A', { edns: 4096 })).data).toHaveLength(100);
    expect(upstream.asked.map(({ protocol }) => protocol)).toEqual(['udp', 'udp', 'tcp']);
    expect((await agent.query('big.example')).flags).toContain('tc');
  });

  test('a reply and a runt get no answer, and serving goes on', async () => {
    const reply = replyTo({ id: 1, questions: [{ name: 'www.example', type: 'A' }] });
    const silence = await Promise.all(
      [reply, Buffer.alloc(5)].flatMap((bytes) =>
        [false, true].map((tcp) => exchange(agent.dns, bytes, { tcp, timeoutMs: 300 })),
      ),
    );
    expect(silence).toEqual([undefined, undefined, undefined, undefined]);
    const dropped = () => agent.metric('neardns_dropped_packets_total', { reason: 'malformed' });
    await until('all four to be counted', async () => (await dropped()) === 4);
    expect((await agent.query('www.example')).rcode).toBe('NOERROR');
  });

  test('pipelined queries are answered out of order, however they are cut up, and after a half close', async () => {
    await agent.query('www.example');
    const release = {};
    release.promise = new Promise((resolve) => Object.assign(release, { resolve }));
    upstream.behave = (query) => release.promise.then(() => always('192.0.2.3')(query));
    const socket = open(agent.dns);
    const replies = collect(socket);
    const hits = Array.from({ length: 3000 }, (_, index) => framed(encodeQuery('www.example', 'A', { id: index + 1 })));
    for (const byte of framed(encodeQuery('slow.example', 'A', { id: 0 })))
      await new Promise((resolve) => socket.write(Buffer.from([byte]), resolve));
    socket.end(Buffer.concat(hits));
    await until('the hits', () => replies.length === 3000);
    release.resolve();
    await socket.gone;
    expect([replies.at(-1).id, new Set(replies.map(({ id }) => id)).size]).toEqual([0, 3001]);
  });

  test('a stop answers what it had accepted, and exits with 0', async () => {
    upstream.behave = (query) => agent.waitFor(/stopping/).then(() => always('192.0.2.4')(query));
    const replies = Promise.all([agent.query('late1.example'), agent.query('late2.example', 'A', { tcp: true })]);
    await until('both queries', () => new Set(upstream.asked.map(({ name }) => name)).size === 2);
    for (const signal of ['SIGTERM', 'SIGHUP', 'SIGINT', 'SIGTERM']) agent.signal(signal);
    expect([(await replies).map(({ data }) => data[0]), await agent.exited]).toEqual([['192.0.2.4', '192.0.2.4'], 0]);
    expect(agent.output).not.toContain('internal error');
  });
});

test.concurrent('idle, slow and never-reading clients are cut off, and others are served meanwhile', async ({
  onTestFinished,
}) => {
  const lab = testLab(onTestFinished);
  const upstream = await mockUpstream(lab, ({ questions: [{ name }] }) => ({ answers: addresses(name, 1000) }));
  const agent = await startAgent(lab, through(upstream));
  await agent.query('big.example', 'A', { tcp: true });
  const [idle, slow, deaf] = [open(agent.dns).resume(), open(agent.dns).resume(), open(agent.dns)];
  const drip = setInterval(() => slow.write('\x7f'), 500);
  lab.defer(() => clearInterval(drip));
  deaf.write(Buffer.concat(Array(20_000).fill(framed(encodeQuery('big.example')))));
  await sleep(1000);
  expect((await agent.query('big.example', 'A', { tcp: true })).data).toHaveLength(1000);
  // Only what the kernel's buffers take has been answered.
  expect(await agent.metric('coredns_cache_hits_total')).toBeLessThan(2000);
  await Promise.all([idle.gone, slow.gone]);
  await until(
    'the last cut-off',
    async () => (await agent.metric('neardns_overflow_total', { limit: 'tcp_idle' })) === 3,
  );
});

test.concurrent('one client may hold every connection, but cannot keep another out', async ({
  onTestFinished,
  skip,
}) => {
  skip(process.platform !== 'linux', 'it needs a second loopback address');
  const lab = testLab(onTestFinished);
  const agent = await startAgent(lab, through(await mockUpstream(lab)));
  const overflows = () => agent.metric('neardns_overflow_total', { limit: 'tcp_connections' });
  const sockets = [];
  lab.defer(() => sockets.map((socket) => socket.destroy()));
  // On a busy machine the first connections may time out as idle, so more are opened until the limit is reached.
  while ((await overflows()) === 0 && sockets.length < 10_000) {
    const batch = Array.from({ length: 250 }, () => open(agent.dns, '127.0.0.2'));
    sockets.push(...batch);
    await Promise.all(batch.map((socket) => once(socket, 'connect')));
  }
  expect([sockets.length > 2000, (await overflows()) > 0]).toEqual([true, true]);
  expect((await agent.query('www.example', 'A', { tcp: true })).data).toEqual(['192.0.2.1']);
});

test.concurrent('a blocked or closed standard output stalls no query', async ({ onTestFinished }) => {
  const lab = testLab(onTestFinished);
  const agent = await startAgent(lab, [
    ...through(await mockUpstream(lab)),
    '--config',
    lab.file('log.json', rootZone({ queryLogging: 'Log' })),
  ]);
  agent.child.stdout.pause();
  const socket = open(agent.dns);
  const replies = collect(socket);
  socket.end(Buffer.concat(Array(20_000).fill(framed(encodeQuery(`${'x'.repeat(60)}.example`)))));
  await socket.gone;
  expect([replies.length, (await agent.metric('neardns_log_dropped_lines_total')) > 0]).toEqual([20_000, true]);
  agent.child.stdout.destroy();
  for (const _ of [1, 2]) expect((await agent.query('www.example')).rcode).toBe('NOERROR');
  expect(await agent.stop()).toBe(0);
});

test('a second agent on the same address says that it is not alone', async () => {
  const lab = testLab();
  const args = through(await mockUpstream(lab));
  const first = await startAgent(lab, args);
  const second = await startAgent(lab, args, { dns: first.dns });
  expect([first, second].map(({ output }) => output.includes('already listens'))).toEqual([false, true]);
});
