import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { expect, test } from 'vitest';
import { encodeQuery, framed, splitAddress } from '../../scripts/lab/client.js';
import { until } from '../../scripts/lab/lab.js';
import { addresses } from '../support/replies.js';
import { mockUpstream, rootZone, startAgent, testLab, through } from '../support/servers.js';

const CLIENTS = 300;

/** The bytes that the kernel holds for the connections to this port, including those that no process has any more. */
function queuedBytes(port) {
  const rows = readFileSync('/proc/net/tcp', 'utf8').trim().split('\n').slice(1);
  return rows
    .map((row) =>
      row
        .trim()
        .split(/[\s:]+/)
        .map((field) => Number.parseInt(field, 16)),
    )
    .filter((fields) => fields[2] === port)
    .reduce((sum, fields) => sum + fields[6] + fields[7], 0);
}

test.for([
  ['keep asking', (socket, query) => socket.write(Buffer.concat(Array(100).fill(query)))],
  ['close their half', (socket, query) => socket.end(Buffer.concat(Array(12).fill(query)))],
])("the kernel's buffers are bounded when clients that never read %s", async ([, behave], { skip }) => {
  const lab = testLab();
  const upstream = await mockUpstream(lab, () => ({ answers: addresses('big.example', 1000) }));
  const agent = await startAgent(lab, [
    ...through(upstream),
    '--config',
    lab.file('c', rootZone({ protocol: 'ForceTCP' })),
  ]);
  skip(!process.env.CI && agent.output.includes('node:dgram'), 'the add-on is not built');
  await agent.query('big.example', 'A', { tcp: true });
  const address = splitAddress(agent.dns);
  for (let count = 0; count < CLIENTS; count++) {
    const socket = connect(address).on('error', () => {});
    lab.defer(() => socket.destroy());
    behave(socket.pause(), framed(encodeQuery('big.example')));
  }
  const answered = () => agent.metric('coredns_dns_responses_total');
  await until('every client to be served', async () => (await answered()) > 8 * CLIENTS);
  await until('the bound', async () => (await agent.metric('neardns_overflow_total', { limit: 'tcp_buffers' })) > 0);
  expect(queuedBytes(address.port)).toBeLessThan(13 * 2 ** 20);
  expect((await agent.query('big.example', 'A', { tcp: true })).data).toHaveLength(1000);
});
