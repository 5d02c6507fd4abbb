import { expect, test } from 'vitest';
import { listeningOnlyOn } from '../../scripts/lab/lab.js';
import { mockUpstream, rootZone, testLab, through } from '../support/servers.js';

// The chart's check runs these commands, in a pod that has no API token.

test.each([
  [
    'agent',
    (server) => rootZone({ forwardTo: server }),
    (upstream) => [...listeningOnlyOn('127.0.0.1:1'), ...through(upstream)],
  ],
  [
    'resolver',
    (server) => `. {\nkubernetes cluster.local\nforward . ${server}\n}`,
    () => ['--agent-config', '/nonexistent'],
  ],
])('%s --dry-run --replaces fails on an edit whose server gives no answer', async (command, fileFor, flagsFor) => {
  const lab = testLab();
  const [old, right, wrong] = await Promise.all(
    [undefined, undefined, () => ({ rcode: 'REFUSED' })].map((reply) => mockUpstream(lab, reply)),
  );
  const env = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: '1' };
  const tryEdit = (from, to, ...flags) => {
    const files = [
      '--replaces',
      lab.file('serving', fileFor(from.address)),
      '--config',
      lab.file('new', fileFor(to.address)),
    ];
    return lab.neardns([command, '--dry-run', ...files, ...flagsFor(old), ...flags], { env });
  };
  expect(await tryEdit(old, wrong)).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/new:\d: error: .*REFUSED/),
  });
  for (const edit of [
    [old, right],
    [wrong, right],
    [old, wrong, '--no-trial'],
  ])
    expect(await tryEdit(...edit)).toMatchObject({ status: 0, stderr: '' });
});
