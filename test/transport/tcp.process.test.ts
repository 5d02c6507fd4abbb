import { expect, test } from 'vitest';
import { freeAddress } from '../../scripts/lab/client.js';
import { sleep, until } from '../../scripts/lab/lab.js';
import { always } from '../support/replies.js';
import { mockUpstream, rootZone, startAgent, testLab, through } from '../support/servers.js';

const answer = always('192.0.2.1');
const socketsOf = ({ asked }) => new Set(asked.map(({ socket }) => socket));

async function overTcp(behave, options = '') {
  const lab = testLab();
  const upstream = await mockUpstream(lab, behave);
  const corefile = lab.file('Corefile', `. {\nforward . ${upstream.address} {\nforce_tcp\n${options}\n}\n}`);
  return { upstream, agent: await startAgent(lab, ['--config', corefile]) };
}

async function askAll(agent, count, prefix = 'n') {
  const replies = await Promise.all(
    Array.from({ length: count }, (_, index) => agent.query(`${prefix}${index}.example`)),
  );
  return new Set(replies.map(({ data }) => data[0]));
}

test('queries are matched to replies in any order', async () => {
  const held = [];
  const { agent } = await overTcp(async (query) => {
    await new Promise((resolve) => held.push(resolve) >= 100 && held.toReversed().map((release) => release()));
    return answer(query);
  });
  expect(await askAll(agent, 100)).toEqual(new Set(['192.0.2.1']));
});

test('a backend that stops answering without closing costs a retry on a new connection', async () => {
  const { upstream, agent } = await overTcp(answer);
  await askAll(agent, 1);
  upstream.behave = (query, { socket }) => (socket === upstream.asked[0].socket ? undefined : answer(query));
  expect(await askAll(agent, 5, 'second')).toEqual(new Set(['192.0.2.1']));
  await until('the dead connection to close', () => upstream.asked[0].socket.destroyed);
});

test('a server that closes after a few queries loses none', async () => {
  const { agent } = await overTcp((query, { socket }) => {
    socket.served = (socket.served ?? 0) + 1;
    return socket.served > 10 ? void setImmediate(() => socket.end()) : answer(query);
  });
  expect(await askAll(agent, 40)).toEqual(new Set(['192.0.2.1']));
});

test('connections end at their maximum age, so a new backend gets its share', async () => {
  const { upstream, agent } = await overTcp(answer, 'max_age 100ms');
  await until(
    'several connections',
    async () => (await askAll(agent, 1)).has('192.0.2.1') && socketsOf(upstream).size >= 4,
  );
  await until(
    'the old ones to close',
    () => [...socketsOf(upstream)].filter(({ destroyed }) => !destroyed).length <= 1,
  );
});

test('a closed port is passed over at once, and outside names go over UDP first', async () => {
  const lab = testLab();
  const upstream = await mockUpstream(lab);
  const agent = await startAgent(lab, [
    ...through(upstream),
    '--config',
    lab.file('c.json', rootZone({ forwardTo: [await freeAddress(), upstream.address] })),
  ]);
  expect((await agent.query('www.example', 'A', { tcp: true })).data).toEqual(['192.0.2.1']);
  expect(upstream.asked.map(({ protocol }) => protocol)).toEqual(['udp']);
});

test('cluster DNS that does not push is asked to only now and then', async () => {
  const lab = testLab();
  const upstream = await mockUpstream(lab, answer);
  const agent = await startAgent(lab, through(upstream));
  await sleep(1500);
  expect((await agent.query('no.such.svc.cluster.local')).data).toEqual(['192.0.2.1']);
  expect([(await agent.status()).subscription.state, upstream.subscriptions <= 3]).toEqual(['unsupported', true]);
});
