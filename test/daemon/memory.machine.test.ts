import { statSync } from 'node:fs';
import { basename } from 'node:path';
import { expect, test } from 'vitest';
import { LAUNCHER, PROBE } from '../../scripts/build-addon.mjs';
import { isVersion2 } from '../../scripts/lab/cgroup-home.js';
import { Cgroup } from '../../scripts/lab/cgroups.js';
import { Host, until } from '../../scripts/lab/lab.js';
import { CLUSTER_FILE } from '../support/fixtures.js';
import { mockUpstream, startAgent, startResolver, testLab, through } from '../support/servers.js';

const MIB = 2 ** 20;

/** Runs programs as a container does: under one memory limit, with its own group as the root of the cgroup files. */
function container(lab, limit) {
  const group = new Cgroup(lab).limitMemory(limit);
  const [own, root] = isVersion2()
    ? [group.paths[0], '/sys/fs/cgroup']
    : [group.paths.find((path) => path.includes('/memory/')), '/sys/fs/cgroup/memory'];
  const mount = ['unshare', '--mount', 'sh', '-c', `mount --bind ${own} ${root} && exec "$@"`, 'sh'];
  return new Host(lab, [...group.joining(), ...mount]);
}

test("in the agent's container, only two commands run at once, and a probe waits for none", async () => {
  const lab = testLab();
  const place = container(lab, 192 * MIB);
  const agent = await startAgent(place, through(await mockUpstream(lab)));
  const options = { env: { NEARDNS_STATE_DIR: agent.stateDir } };
  const tails = Array.from({ length: 6 }, () => place.start([LAUNCHER, 'tail'], options));
  const streaming = () => tails.filter(({ stderr }) => stderr.includes('Waiting for queries'));
  await until('two tails', () => streaming().length === 2);
  expect(await place.run([LAUNCHER, 'probe'], options)).toBe('ready');
  await until('the refusals', () => tails.filter(({ stderr }) => stderr.includes('no room')).length === 4, 60_000);

  await streaming()[0].stop();
  expect(JSON.parse(await place.run([LAUNCHER, 'status', '--json'], options)).ready).toBe(true);
  expect(agent.running).toBe(true);
});

test.each([
  ['tail', 'tails are running', 24],
  ['session', 'commands are using this agent', 32],
])('no number of %s requests keeps the probe from the agent', async (command, refusal, refused) => {
  const lab = testLab();
  const agent = await startAgent(lab, through(await mockUpstream(lab)));
  const options = { env: { NEARDNS_STATE_DIR: agent.stateDir } };
  const tails = [];
  while (tails.length < 40)
    tails.push(
      await lab.start([PROBE, '--send', JSON.stringify({ command }), '--timeout', '60s'], options).waitFor('\n'),
    );
  expect(tails.filter(({ stdout }) => stdout.includes(refusal))).toHaveLength(refused);
  expect(await lab.run([PROBE], options)).toBe('ready');
});

test('a cache that is saved in memory keeps its newest entries, and leaves the room to the records', async () => {
  const lab = testLab();
  const stateDir = lab.directory();
  await lab.run(['mount', '-t', 'tmpfs', '-o', 'size=2m', basename(stateDir), stateDir]);
  const data = Array(40).fill('x'.repeat(250));
  const upstream = await mockUpstream(lab, ({ questions: [{ name }] }) => ({
    answers: [{ type: 'TXT', name, ttl: 30, data }],
  }));
  const args = ['--records', CLUSTER_FILE, '--upstream', upstream.address, '--lameduck', '0s'];
  try {
    const first = await startResolver(lab, args, { stateDir });
    for (let index = 0; index < 200; index++) await first.query(`n${index}.example`, 'TXT');
    await first.stop();
    expect(statSync(`${stateDir}/resolver-cache.jsonl`).size).toBeLessThanOrEqual(MIB / 4);
    upstream.behave = () => ({ rcode: 'SERVFAIL' });
    const second = await startResolver(lab, args, { stateDir });
    const replies = await Promise.all(['n0', 'n199'].map((label) => second.query(`${label}.example`, 'TXT')));
    expect(replies.map(({ rcode }) => rcode)).toEqual(['SERVFAIL', 'NOERROR']);
  } finally {
    await lab.run(['umount', '--lazy', stateDir]);
  }
});
