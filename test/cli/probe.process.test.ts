import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { PROBE } from '../../scripts/build-addon.mjs';
import { freeAddress } from '../../scripts/lab/client.js';
import { findSockets } from '../../src/admin/socket.js';
import { mockUpstream, startAgent, startResolver, testLab, through } from '../support/servers.js';

function probeOf(lab, { stateDir }) {
  return async (...args) => {
    const probe = lab.start([PROBE, ...args], { env: { NEARDNS_STATE_DIR: stateDir } });
    return { status: await probe.exited, stdout: probe.stdout, stderr: probe.stderr };
  };
}

test("the probe reports on this container's agent, and on no other", async () => {
  const lab = testLab();
  const stateDir = join(lab.directory(), 'long'.repeat(30));
  const agent = await startAgent(lab, through(await mockUpstream(lab)), { stateDir });
  const probe = probeOf(lab, agent);
  expect(await probe()).toMatchObject({ status: 0, stdout: 'ready\n' });
  expect((await probe('--lively')).status).toBe(2);

  agent.signal('SIGSTOP');
  const frozen = await probe('--live');
  agent.signal('SIGCONT');
  expect(frozen).toMatchObject({ status: 1, stderr: expect.stringContaining('frozen') });

  const [{ path }] = findSockets(stateDir);
  renameSync(path, path.replace(/admin-\w+-/, 'admin-other-'));
  expect(await probe('--live')).toMatchObject({ status: 1, stderr: expect.stringContaining('no agent') });
});

test('a server that is not ready is still live, also when it cannot write to its state directory', async () => {
  const lab = testLab();
  const kubeconfig = lab.file('kubeconfig', {
    clusters: [{ name: 'c', cluster: { server: `http://${await freeAddress()}` } }],
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'c' } }],
    users: [{ name: 'c', user: {} }],
    'current-context': 'c',
  });
  const stateDir = join(lab.file('plain-file', ''), 'state');
  const resolver = await startResolver(lab, ['--kubeconfig', kubeconfig, '--upstream', await freeAddress()], {
    stateDir,
  });
  const probe = probeOf(lab, resolver);
  expect(await probe()).toMatchObject({ status: 1, stdout: 'not ready: ["kubernetes"]\n' });
  expect((await probe('--live')).status).toBe(0);
  await resolver.stop();
});
