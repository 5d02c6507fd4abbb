import { expect, test } from 'vitest';
import { BIN } from '../../scripts/setup.mjs';
import { VERSION } from '../../src/base/package.js';
import { clientPod, loopbackFleet } from '../support/fleet.js';
import { mockUpstream, rootZone, startAgent, testLab, through } from '../support/servers.js';
import { RELEASED } from './builds.js';

const OLDER = /the agent runs the older version 0\.1\.0/;
const older = { kind: 'older', version: '0.1.0', reason: expect.stringMatching(OLDER) };

async function mixedFleet(lab) {
  return loopbackFleet(lab, { new: BIN, old: RELEASED }, through(await mockUpstream(lab)), rootZone({}));
}

test("today's commands name a node that still runs the release, and go on with the others", async () => {
  const fleet = await mixedFleet(testLab());
  fleet.api.objects.push(clientPod('shop/web-1', '10.244.1.5', 'old'));
  const tail = await fleet.start('tail', '--all-nodes', '--name', 'www.example').waitFor(/from 1 agent/);
  for (const node of Object.values(fleet.nodes)) await node.query('www.example');
  await (await tail.waitFor(/ new .* www\.example\. NOERROR/)).stop();
  expect(tail.output).toMatch(OLDER);

  const status = await fleet.json('status', '--all-nodes');
  expect(status).toMatchObject({ counts: { serving: 1, unknown: 1 }, nodes: [{ faults: [] }, { failure: older }] });
  expect(status.versions).toEqual([
    { version: VERSION, nodes: ['new'] },
    { version: '0.1.0', nodes: ['old'] },
  ]);
  expect(await fleet.json('top', '--all-nodes')).toMatchObject({
    names: [{ key: 'www.example.', count: 1 }],
    failures: [{ node: 'old', ...older }],
  });
  expect(await fleet.neardns('explain', 'www.example.', '--pod', 'shop/web-1')).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(OLDER),
  });
  expect((await fleet.json('flush', '--all-nodes', 'www.example')).removed).toBe(2);
  const { passed } = await fleet.json('doctor', '--node', 'old', '--only', 'node');
  expect(passed).toContainEqual(expect.stringMatching(/^on old: /));
});

test('status --wait outlasts a rollout, and names the older node if the time runs out first', async () => {
  const lab = testLab();
  const fleet = await mixedFleet(lab);
  expect(await fleet.json('status', '--all-nodes', '--wait', '--timeout', '1s')).toMatchObject({
    wait: 'timeout',
    nodes: [{ uptake: 'served' }, { failure: older }],
  });
  const waiting = await fleet.start('status', '--all-nodes', '--wait').waitFor(/1 node has yet to be upgraded/);
  const { file } = fleet.nodes.old;
  const upgraded = await startAgent(lab, ['--config', file, ...through(await mockUpstream(lab))]);
  fleet.nodes.old = Object.assign(upgraded, { file, bin: BIN });
  expect([await waiting.exited, waiting.stdout]).toEqual([0, expect.stringContaining('served on all 2 nodes')]);
});

test("beside the release's agent, today's commands name its version", async () => {
  const lab = testLab();
  const { stateDir } = await startAgent(lab, through(await mockUpstream(lab)), { bin: RELEASED });
  const run = (...args) => lab.neardns([...args, '--state-dir', stateDir], { env: { HOME: lab.root } });
  for (const command of [['status'], ['status', '--wait'], ['top'], ['tail']]) {
    const { status, stdout } = await run(...command, '--json');
    expect([status, JSON.parse(stdout).error.code]).toEqual([1, 'older']);
  }
  for (const command of [['doctor'], ['explain', 'www.example.']]) {
    const { stdout } = await run(...command);
    expect(stdout).toMatch(OLDER);
    expect(stdout).not.toContain('FOUND');
  }
});

test("beside today's agent, the release's commands do not crash", async () => {
  const lab = testLab();
  const upstream = await mockUpstream(lab);
  const { stateDir, dns } = await startAgent(lab, through(upstream));
  const options = { bin: RELEASED, env: { HOME: lab.root } };
  const doctor = ['doctor', '--no-host-setup', '--node-listen', 'none', '--cluster-listen', dns, ...through(upstream)];
  for (const command of [['status'], ['top'], ['explain', 'www.example.', '--server', dns], doctor]) {
    const { stdout, stderr } = await lab.neardns([...command, '--state-dir', stateDir], options);
    expect([command[0], stdout === '', stderr]).toEqual([command[0], false, '']);
  }
});
