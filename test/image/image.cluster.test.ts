import { mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, inject, test } from 'vitest';
import { EXTERNAL } from '../../scripts/bundle/packages.js';
import { withNewNft } from '../../scripts/lab/debian.js';
import { Host } from '../../scripts/lab/lab.js';
import { Namespace } from '../../scripts/lab/netns.js';
import { VERSION } from '../../src/base/package.js';
import { sharedLab } from '../support/servers.js';

const lab = sharedLab();
const root = lab.directory();
const layers = [];
const environment = [];

beforeAll(async () => {
  const archive = lab.directory();
  await lab.run(['tar', '-xf', inject('archives')[0], '-C', archive]);
  const json = (name) => JSON.parse(readFileSync(join(archive, name), 'utf8'));
  const [{ Config, Layers }] = json('manifest.json');
  environment.push(...json(Config).config.Env);
  for (const name of Layers) {
    const layer = join(archive, name);
    layers.push({ bytes: statSync(layer).size, listing: await lab.run(['tar', '-xvvf', layer, '-C', root]) });
  }
});

/** Runs programs from the image's files alone, in a network of their own. */
function container() {
  const network = new Namespace(lab, 'image');
  // A runtime mounts /proc, through which the loader finds the libraries that are beside a program.
  mkdirSync(join(root, 'proc'), { recursive: true });
  const enter = ['unshare', '--mount-proc', `--root=${root}`, 'env', 'PATH=/usr/local/bin:/usr/sbin:/usr/bin'];
  const image = new Host(lab, [...network.prefix, ...enter]);
  return { network, image };
}

test('all that the image adds to Node is under 20 MB, uncompressed', async () => {
  // A build that keeps no steps merges the layers, so Node is asked which files are its own.
  const script = 'JSON.stringify([process.execPath, ...process.report.getReport().sharedObjects])';
  const files = JSON.parse(await container().image.run(['node', '-p', script])).filter((file) => file.startsWith('/'));
  const nodeBytes = files.reduce((sum, file) => sum + statSync(join(root, file)).size, 0);
  const ourBytes = layers.reduce((sum, { bytes }) => sum + bytes, -nodeBytes);
  expect(ourBytes).toBeGreaterThan(statSync(join(root, 'app/dist/bin/neardns.cjs')).size);
  expect(ourBytes).toBeLessThan(20e6);
});

test('the image holds only the programs that it runs, and none that is setuid', () => {
  const listing = layers.map((layer) => layer.listing).join('\n');
  const programs = [...listing.matchAll(/^-.*s?bin\/([^/.\n]+)$/gm)].map(([, name]) => name);
  expect(programs.sort().join(' ')).toBe('conntrack env ip nft node xtables-legacy-multi xtables-nft-multi');
  expect(listing).not.toMatch(/node_modules\/(npm|corepack|esbuild|typescript)\/|^-.{2,5}s/m);
});

test('a scanner finds the Debian packages, and each has its licence', () => {
  const packages = readdirSync(join(root, 'var/lib/dpkg/status.d'));
  expect(packages).toEqual(expect.arrayContaining(['libc6', 'nftables', 'libnftables1', 'iproute2', 'iptables']));
  expect(readdirSync(join(root, 'usr/share/doc'))).toEqual(packages);
  expect(readFileSync(join(root, 'etc/os-release'), 'utf8')).toContain('ID=debian');
});

test("the image's tools read what other programs have written, including the sets of nft 1.1.3", async () => {
  const { network, image } = container();
  const input = 'table ip newer { set s { type ipv4_addr; elements = { 192.0.2.1 }; }; }';
  await network.run(['nft', '-f', '-'], { env: await withNewNft(lab), input });
  expect(await image.run(['nft', 'list', 'ruleset'])).toContain('192.0.2.1');

  const rule = '-A INPUT -p udp -m conntrack --ctstate NEW -m comment --comment theirs -j REJECT';
  for (const program of ['iptables', 'ip6tables']) {
    await network.run([program, ...rule.split(' ')]);
    expect(await image.run([`${program}-nft`, '-S'])).toContain(rule);
    expect(await image.run([`${program}-legacy`, '--version'])).toContain('legacy');
  }
  expect(await image.run(['conntrack', '--version'])).toContain('conntrack-tools');
  expect(await image.run(['ip', '-json', 'address'])).toContain('"scope":"host"');
});

test('every library that is loaded on demand is in the image', async () => {
  const script = `for (const name of ${JSON.stringify(EXTERNAL)}) require('/app/node_modules/' + name);
    console.log(typeof require('/app/dist/bin/kube-config.cjs').KubeConfig, typeof require('/app/build/sockets.node').bind);`;
  expect(await container().image.run(['node', '-e', script])).toBe('function function');
});

test("V8 accepts the code cache under the image's own options, and the program runs where V8 refuses it", async () => {
  const script = `process.argv.push('neardns', '--version');
    console.log(require('/app/dist/bin/cached.cjs').script.cachedDataRejected);`;
  const start = (...flags) => container().image.run(['env', ...environment, 'node', ...flags, '-e', script]);
  expect(environment).toContainEqual(expect.stringMatching(/^NODE_OPTIONS=--max-semi-space-size/));
  expect((await start()).split('\n')).toEqual(['false', VERSION]);
  expect((await start('--no-lazy')).split('\n')).toEqual(['true', VERSION]);
});
