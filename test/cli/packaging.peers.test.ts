import { cpSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ask, freeAddress } from '../../scripts/lab/client.mjs';
import { CLUSTER_FILE, HELLO, repoPath } from '../support/fixtures.js';
import { testLab } from '../support/servers.js';

async function fromGit(lab) {
  const repository = lab.directory();
  for (const part of ['package.json', 'package-lock.json', 'tsconfig.json', '.gitignore', 'src', 'scripts'])
    cpSync(repoPath(part), join(repository, part), { recursive: true });
  for (const args of [
    ['init'],
    ['add', '.'],
    ['-c', 'user.name=test', '-c', 'user.email=test@example.org', 'commit', '-m', 'test'],
  ])
    await lab.run(['git', ...args], { cwd: repository });
  return `git+file://${repository}`;
}

async function fromTarball(lab) {
  const [{ filename }] = JSON.parse(
    await lab.run(['npm', 'pack', '--json', '--pack-destination', lab.root], { cwd: repoPath('') }),
  );
  return join(lab.root, filename);
}

test.each([
  ['a tarball, with a compiler', fromTarball, {}, 'batched I/O add-on\n'],
  ['a git URL, without a compiler', fromGit, { CC: '/nonexistent' }, 'node:dgram'],
])('installed from %s, the executable serves', { timeout: 240_000 }, async (_, source, env, path) => {
  const lab = testLab();
  const project = lab.directory();
  lab.file(join(project, 'package.json'), { private: true });
  await lab.run(['npm', 'install', '--prefer-offline', '--no-audit', await source(lab)], { cwd: project, env });
  expect(existsSync(join(project, 'node_modules/typescript'))).toBe(false);
  const dns = await freeAddress();
  const args = [
    'resolver',
    '--listen',
    dns,
    '--metrics-listen',
    await freeAddress(),
    '--upstream',
    await freeAddress(),
    '--records',
    CLUSTER_FILE,
    '--state-dir',
    lab.directory(),
  ];
  const resolver = await lab.start([join(project, 'node_modules/.bin/neardns'), ...args]).waitFor(/serving DNS/);
  expect([resolver.output.includes(path), (await ask(dns, HELLO.name)).data]).toEqual([true, [HELLO.address]]);
});
