import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { BIN } from '../../scripts/setup.mjs';
import { VERSION } from '../../src/base/package.js';
import { COMMANDS } from '../../src/cli/command-table.js';
import { CLUSTER_FILE, fixture, HELLO } from '../support/fixtures.js';
import { clientPod, loopbackFleet } from '../support/fleet.js';
import { outsideZone } from '../support/outside.js';
import { mockUpstream, rootZone, sharedLab } from '../support/servers.js';

const lab = sharedLab();
let fleet = {};
beforeAll(async () => {
  const upstream = await mockUpstream(lab, (query) =>
    query.questions[0].name.includes('broken') ? { rcode: 'SERVFAIL' } : outsideZone(query),
  );
  const flags = ['--upstream', upstream.address, '--records', CLUSTER_FILE];
  fleet = await loopbackFleet(lab, { 'ip-10-0-12-34.eu-west-1.compute.internal': BIN, b: BIN }, flags, rootZone({}));
  fleet.api.objects.push(clientPod('demo/web-1', '10.244.1.5', 'b'));
  for (const node of Object.values(fleet.nodes)) await node.query('a-broken-name.of-some-length.corp.example');
});

const POD = 'kind: Pod\nmetadata: {name: web}\nspec: {}\n';
const RESOLV_CONF = ['resolv-conf', '--pod', '-', '--node-resolv-conf', '/dev/null', '--cluster-dns', '169.254.10.11'];
const tooWide = (text) => text.split('\n').filter(({ length }) => length > 80);

test.each([['-o', 'json'], ['-ojson'], ['-o=json'], ['--output', 'JSON'], ['--output=json'], ['--json']])(
  'version %s %s prints JSON',
  async (...flags) => {
    const { stdout } = await lab.neardns(['version', ...flags]);
    expect(JSON.parse(stdout)).toEqual({ version: VERSION, node: process.versions.node });
  },
);

test('-o text overrides the variable, and another format is refused', async () => {
  const { stdout } = await lab.neardns(['version', '-o', 'text'], { env: { NEARDNS_JSON: '1' } });
  expect(stdout).toContain(`neardns ${VERSION}, on Node`);
  expect(await lab.neardns(['status', '-o', 'yaml'])).toMatchObject({
    status: 2,
    stderr: 'neardns: --output: "yaml" is not one of json, text\n',
  });
});

test("-n names the agents' namespace, before the command or after it", async () => {
  expect((await fleet.json('-n', 'dns', 'status')).counts.nodes).toBe(2);
  for (const command of ['status', 'top', 'compare'])
    expect((await fleet.neardns(command, '-n=shop')).stderr).toContain('no pod in the namespace shop');
});

test("-n is the namespace of a Pod's file, which must not name another", async () => {
  const resolvConf = (input) => lab.neardns([...RESOLV_CONF, '-n', 'shop'], { input });
  expect((await resolvConf(POD)).stdout).toContain('search shop.svc.cluster.local ');
  expect(await resolvConf(POD.replace('name: web', 'namespace: bank'))).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('<stdin> names the namespace bank, and --namespace shop'),
  });
  const explain = ['explain', 'hello', '--pod', '-', '-n', 'demo', '--state-dir', fleet.nodes.b.stateDir];
  expect((await lab.neardns(explain, { input: POD, env: { HOME: lab.root } })).stdout).toContain(`as ${HELLO.name}`);
});

test.each([
  [['validate'], fixture('samples/aks-default.json')],
  [['validate'], fixture('stock/coredns.yaml')],
  [['validate', '--records'], CLUSTER_FILE],
])('%j reads - as it reads %s', async (command, file) => {
  const input = Buffer.from(`\ufeff${readFileSync(file, 'utf8').replaceAll('\n', '\r\n')}`, 'utf16le');
  const { stdout } = await lab.neardns([...command, file]);
  expect(await lab.neardns([...command, '-'], { input })).toMatchObject({
    status: 0,
    stdout: stdout.replaceAll(file, '<stdin>'),
  });
});

test.each([
  ['--names', 'ghcr.io\n', 'names'],
  ['--records', readFileSync(CLUSTER_FILE), 'records'],
  ['--cluster-corefile', 'corp.example {\n forward . 127.0.0.1:1\n}\n', 'corefile'],
])('compare %s - takes its questions from standard input', async (flag, input, origin) => {
  const [server, against] = Object.values(fleet.nodes).map(({ dns }) => dns);
  const flags = ['--server', server, '--against', against, '--state-dir', lab.directory(), '-o', 'json'];
  const { stdout } = await lab.neardns(['compare', flag, '-', ...flags], { input, env: { HOME: lab.root } });
  expect(JSON.parse(stdout).comparisons[0].questions[origin]).toBeGreaterThan(0);
});

test.each([
  [['validate', '-'], '{"mode": "Sometimes"}', 1, '<stdin>:1: error: mode'],
  [['validate', '-'], '', 1, '<stdin>:1: error: the file is empty'],
  [['validate', '-'], ' '.repeat(2 ** 21), 1, 'larger than the limit of 1 MiB'],
  [['compare', '--names', '-', '--records', '-'], '', 2, 'only one flag can read standard input'],
  [['agent', '--dry-run', '--config', '-'], '', 2, 'This flag does not read standard input'],
])('%j refuses its input with the cause', async (args, input, status, message) => {
  expect(await lab.neardns(args, { input })).toMatchObject({ status, output: expect.stringContaining(message) });
});

test('every help fits 80 columns, also in a pipe', async () => {
  for (const command of [[], ['node-cache'], ['-conf', 'x'], ...Object.keys(COMMANDS).map((name) => [name])]) {
    const { status, stdout } = await lab.neardns([...command, '--help']);
    expect([status, tooWide(stdout)]).toEqual([0, []]);
  }
});

test.each([
  [['status', '--node', 'b']],
  [['history', '-A']],
  [['explain', 'a-broken-name.of-some-length.corp.example', '--pod', 'demo/web-1']],
  [['validate', fixture('samples/k3s-imports.Corefile')]],
  [['status', '--node', 'a-node-that-does-not-exist']],
])('%j fits 80 columns, and is not wrapped in a pipe', async (args) => {
  const run = async (env) => (await lab.neardns(args, { env: { ...fleet.env, ...env } })).output;
  const hasBreak = (line) => line.trim().includes(' ');
  expect(tooWide(await run({ COLUMNS: '80' })).filter(hasBreak)).toEqual([]);
  expect(tooWide(await run({})).filter(hasBreak)).not.toEqual([]);
});

test('JSON is never wrapped', async () => {
  const { stdout } = await lab.neardns(['validate', '/a file/that is not there', '-o', 'json'], {
    env: { COLUMNS: '20' },
  });
  expect(JSON.parse(stdout).diagnostics[0].file).toBe('/a file/that is not there');
});
