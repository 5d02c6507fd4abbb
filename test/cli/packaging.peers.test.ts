import { cpSync, existsSync, readFileSync } from 'node:fs';
import { SourceMap } from 'node:module';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ask, freeAddress } from '../../scripts/lab/client.js';
import { BIN } from '../../scripts/setup.mjs';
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

async function fromRelease(lab) {
  const directory = lab.directory();
  await lab.run(['npm', 'run', 'release', '--', '1.0.0', directory], { cwd: repoPath('') });
  return join(directory, 'neardns-1.0.0.tgz');
}

// Only a release leaves out the dependencies that are bundled.
test.each([
  ['a release, with a compiler', fromRelease, {}, 'batched I/O add-on\n', 15e6],
  ['a git URL, globally and without a compiler', fromGit, { CC: '/nonexistent' }, 'node:dgram', 120e6],
])('installed from %s, the package serves', { timeout: 600_000 }, async (_, source, env, path, maxBytes) => {
  const lab = testLab();
  const project = lab.directory();
  lab.file(join(project, 'package.json'), { private: true });
  const isGlobal = source === fromGit;
  const scope = isGlobal ? ['--global', '--prefix', project] : [];
  await lab.run(['npm', 'install', ...scope, '--prefer-offline', '--no-audit', await source(lab)], {
    cwd: project,
    // The registry may be behind an authority that only this machine trusts.
    env: { ...env, NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS },
  });
  const modules = join(project, isGlobal ? 'lib' : '', 'node_modules');
  expect(['typescript', 'neardns/node_modules/typescript'].filter((path) => existsSync(join(modules, path)))).toEqual(
    [],
  );
  expect(Number.parseInt(await lab.run(['du', '-sk', modules]), 10) * 1024).toBeLessThan(maxBytes);

  const shipped = (file) => readFileSync(join(modules, 'neardns/dist/bin', file), 'utf8');
  const sources = ['neardns.cjs.map', 'kube-config.cjs.map'].flatMap((file) => JSON.parse(shipped(file)).sources);
  const bundled = new Set(sources.flatMap((source) => /.*node_modules\/((@[^/]+\/)?[^/]+)/.exec(source)?.[1] ?? []));
  expect([...bundled]).toEqual(expect.arrayContaining(['@kubernetes/client-node', 'execa', 'lru-cache']));
  const notices = shipped('THIRD-PARTY-NOTICES.txt');
  expect([...bundled].filter((name) => !notices.includes(`==== ${name} `))).toEqual([]);

  // Reading a kubeconfig loads the second bundle, which needs the installed js-yaml.
  const bin = isGlobal ? join(project, 'bin/neardns') : join(modules, '.bin/neardns');
  const kubeconfig = lab.file('kubeconfig', 'apiVersion: v1\nkind: Config\n');
  const listen = ['--listen', await freeAddress(), '--metrics-listen', await freeAddress()];
  const refused = await lab.neardns(
    [
      'resolver',
      ...listen,
      '--upstream',
      await freeAddress(),
      '--kubeconfig',
      kubeconfig,
      '--state-dir',
      lab.directory(),
    ],
    { bin },
  );
  expect(refused.stderr).toContain('selects no cluster');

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
  const resolver = await lab.start([bin, ...args]).waitFor(/serving DNS/);
  expect([resolver.output.includes(path), (await ask(dns, HELLO.name)).data]).toEqual([true, [HELLO.address]]);
});

test('the source map leads from the bundle to the TypeScript source', () => {
  const placeIn = (path) => {
    const lines = readFileSync(path, 'utf8').split('function decodeText(')[0].split('\n');
    return [lines.length - 1, lines.at(-1).length];
  };
  const map = new SourceMap(JSON.parse(readFileSync(`${BIN}.map`, 'utf8')));
  expect(map.findEntry(...placeIn(BIN))).toMatchObject({
    originalSource: '../../src/base/text.ts',
    originalLine: placeIn(repoPath('src/base/text.ts'))[0],
  });
});
