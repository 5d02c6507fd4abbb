import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { repoPath } from '../support/fixtures.js';
import { testLab } from '../support/servers.js';

const release = (lab, ...args) =>
  lab.attempt([process.execPath, '--import', 'tsx', 'scripts/release/main.ts', ...args], { cwd: repoPath('') });

test('one version number gives the package, the chart and an SBOM', async () => {
  const lab = testLab();
  const cwd = lab.directory();
  expect(await release(lab, 'v7.8.9-rc.1', cwd)).toMatchObject({ status: 0, stderr: '' });
  const [sbom, sums, tarball, chart] = readdirSync(cwd).sort();
  expect((await lab.run(['sha256sum', '--check', sums], { cwd })).split('\n')).toHaveLength(3);
  expect(await lab.run(['helm', 'template', chart, '-n', 'kube-system'], { cwd })).toMatch(/image: \S+:7\.8\.9-rc\.1/);

  expect(await lab.run(['tar', '-xvf', tarball], { cwd })).toContain('package/manifests/systemd/neardns.service');
  const env = { NODE_PATH: repoPath('node_modules') };
  expect(await lab.run([join(cwd, 'package/dist/bin/neardns.cjs'), '--version'], { env })).toBe('7.8.9-rc.1');

  const { metadata, components } = JSON.parse(readFileSync(join(cwd, sbom), 'utf8'));
  const listed = components.map(({ name, version }) => `${name} ${version}`);
  const notices = readFileSync(join(cwd, 'package/dist/bin/THIRD-PARTY-NOTICES.txt'), 'utf8');
  const bundled = Array.from(notices.matchAll(/^==== (\S+ \S+)/gm), ([, library]) => library);
  expect(metadata.component.purl).toBe('pkg:npm/neardns@7.8.9-rc.1');
  expect(listed).toEqual(
    expect.arrayContaining([...bundled, expect.stringMatching(/^prom-client /), expect.stringMatching(/^argparse /)]),
  );
  expect(listed.join()).not.toMatch(/vitest|esbuild/);
});

test.each([[[]], [['1.2']], [['1.2.3+build']], [['01.2.3']]])('the arguments %j are refused', async (args) => {
  expect(await release(testLab(), ...args)).toMatchObject({ status: 2, stderr: expect.stringContaining('usage') });
});
