import { afterEach, beforeAll, expect, test } from 'vitest';
import { sleep, until } from '../../scripts/lab/lab.js';
import { ADDRESS, buildNode } from '../../scripts/lab/netns.js';
import { sharedLab } from '../support/servers.js';
import { plant } from '../support/two-nodes.js';

// The node has two name servers with different views. Each gives its own address for every name.

const [FIRST, SECOND] = [ADDRESS.outside, '192.0.2.54'];
const LISTENER = ADDRESS.nodeListener;
/** The first server takes 900 ms over `slow`, never answers `lost`, and refuses `refused`. */
const SERVER = `
const [address, isFirst] = [process.argv[1], process.argv[1] === '${FIRST}'];
const socket = require('dgram').createSocket('udp4');
socket.on('message', (query, from) => {
  const end = query.indexOf(0, 12) + 5;
  const [has, isA] = [(word) => isFirst && query.includes(word), query[end - 3] === 1];
  const answer = isA && !has('refused') ? [192, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, ...address.split('.')] : [];
  const header = [query[0], query[1], 0x81, has('refused') ? 0x85 : 0x80, 0, 1, 0, answer.length && 1, 0, 0, 0, 0];
  const reply = Buffer.from([...header, ...query.subarray(12, end), ...answer]);
  if (!has('lost')) setTimeout(() => socket.send(reply, from.port, from.address), has('slow') ? 900 : 0);
});
socket.bind(53, address, () => console.log('listening'));`;

const lab = sharedLab();
let net = {};
const start = (...flags) => net.node.serve(['agent', '--cluster-dns', ADDRESS.clusterDns, ...flags]);
const ask = async (name, client = net.pod, seconds = 20) =>
  (await client.dig(LISTENER, `${name}.example`, `+time=${seconds}`))[0];

beforeAll(async () => {
  net = await buildNode(lab);
  net.outside.ip(`address add ${SECOND}/24 dev eth0`);
  for (const address of [FIRST, SECOND])
    await net.outside.start([process.execPath, '-e', SERVER, address]).waitFor(/listening/);
  net.node.setResolvConf(`nameserver ${FIRST}\nnameserver ${SECOND}\n`);
  net.pod.setResolvConf(`nameserver ${LISTENER}\noptions timeout:2\n`);
  await (await start()).stop();
});
afterEach(() => net.node.nft(['grace', 'missed', 'silent'].map((set) => `flush set inet neardns ${set}4\n`).join('')));

test('with no agent, one unanswered query moves no other to the second server', async () => {
  expect(await ask('lost', net.pod, 3)).toBeUndefined();
  for (let turn = 0; turn < 5; turn++) expect(await ask('private')).toBe(FIRST);
});

test.each([
  ['cc', 'lost'],
  ['cc', 'refused'],
  ['musl-gcc', 'lost'],
  ['musl-gcc', 'refused'],
])(
  "the library of %s gets the second server's answer for a query that is %s, as it would by itself",
  async (cc, name) => {
    expect(await net.pod.run([lab.compile('lookup.c', cc, ['-static']), `${name}.example.`])).toBe(SECOND);
    expect(await ask('private', net.neighbour)).toBe(FIRST);
  },
);

test('a dead first server is left by the client that finds it so, and is asked again', async () => {
  const mend = await plant(net.outside, 'input', `ip daddr ${FIRST} ip saddr != ${ADDRESS.neighbour} drop`);
  await until('the second server', async () => (await ask('private', net.pod, 1)) === SECOND);
  await mend();
  expect(await ask('private', net.neighbour)).toBe(FIRST);
  await sleep(5100);
  expect(await ask('private')).toBe(FIRST);
});

test('in the mode Disabled, a slow name moves no other to the second server', async () => {
  const agent = await start('--config', lab.file('disabled.json', { mode: 'Disabled' }));
  await until('the kernel to take over', async () => (await agent.status()).host.listeners[0].selfTest === 'ok');
  await sleep(1000);
  const others = Array.from({ length: 7 }, (_, index) => sleep(100 * index + 200).then(() => ask('private')));
  expect(await Promise.all([ask('slow'), ...others])).toEqual(Array(8).fill(FIRST));
  await agent.stop();
});
