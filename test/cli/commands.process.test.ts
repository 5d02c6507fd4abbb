import { beforeAll, expect, test } from 'vitest';
import { ask, freeAddress, get } from '../../scripts/lab/client.js';
import { listeningOnlyOn, until } from '../../scripts/lab/lab.js';
import { BIN } from '../../scripts/setup.mjs';
import { askAgent } from '../../src/admin/client.js';
import { CLUSTER_FILE, fixture, HELLO, repoPath } from '../support/fixtures.js';
import { outsideZone } from '../support/outside.js';
import { mockUpstream, sharedLab, startAgent, startResolver } from '../support/servers.js';

const lab = sharedLab();
const noKubeconfig = { env: { HOME: lab.root } };
const json = async (call) => JSON.parse((await call).stdout);
let upstream = {};
let agent = {};
beforeAll(async () => {
  upstream = await mockUpstream(lab, (query) =>
    query.questions[0].name === 'broken.example' ? { rcode: 'SERVFAIL' } : outsideZone(query),
  );
  const resolver = await startResolver(lab, ['--records', CLUSTER_FILE, '--upstream', upstream.address]);
  agent = await (await startAgent(lab, ['--cluster-dns', resolver.dns, '--upstream', upstream.address])).waitFor(
    /subscribed/,
  );
});

const LOOPBACK = ['agent', ...listeningOnlyOn('127.0.0.1:1'), '--upstream', '127.0.0.1:2'];

test.each([
  [['--help'], 0, /explain.*doctor/s],
  [['agent', '--help'], 0, /NEARDNS_CLUSTER_DNS/],
  [['node-cache', '-help'], 0, /-localip/],
  [['agnet'], 2, /Did you mean agent/],
  [['agent', '--cluster-dns', 'kube-dns'], 2, /--cluster-dns: "kube-dns" is not an address/],
  [['agent', '--interface', 'a;b'], 2, /not an interface name/],
  [['resolver', '--pods', 'all'], 2, /disabled, insecure, verified/],
  [['-localip', '169.254.20.10', '-skipteardown', 'true'], 2, /-name=false/],
  [['node-cache', '-syncinterval', '60'], 2, /60ns/],
  [['validate'], 2, /missing required argument/],
  [['validate', '/nonexistent'], 1, /no such file/],
  [['validate', '/dev/zero'], 1, /larger than the limit of 1 MiB/],
  [['validate', fixture('samples/k3s-imports.Corefile')], 0, /warning.*NodeHosts.*is valid/s],
  [LOOPBACK, 1, /cluster DNS is missing: give --cluster-dns/],
  [['resolver', '--listen', '127.0.0.1:1', '--upstream', '127.0.0.1:2'], 1, /no source of cluster records/],
  [['status'], 1, /no agent is running/],
  [['probe'], 1, /no agent is running/],
])('neardns %j ends with %i', async (args, status, message) => {
  const result = await lab.neardns(args, { env: { NEARDNS_STATE_DIR: lab.directory() } });
  expect([result.status, result.output]).toEqual([status, expect.stringMatching(message)]);
  expect(result.output).not.toMatch(/\n\s+at /);
});

test.each([
  [['status', '--json'], {}, 1, 'not-running'],
  [['tail'], { NEARDNS_JSON: '1' }, 1, 'not-running'],
  [['top', '--limit', 'many', '--json'], {}, 2, 'usage'],
  [['top', '--limit', 'many', '-o', 'json'], {}, 2, 'usage'],
  [['top', '--bogus', '-ojson'], {}, 2, 'usage'],
  [['top', '--output=json'], {}, 1, 'not-running'],
  [['flush', '--bogus', '--json'], {}, 2, 'usage'],
  [['status', '--json', '--kubeconfig', '/nonexistent/\u009b'], {}, 1, 'failed'],
])('neardns %j %j prints its failure as JSON', async (args, env, status, code) => {
  const result = await lab.neardns(args, { env: { NEARDNS_STATE_DIR: lab.directory(), ...env } });
  expect([result.status, JSON.parse(result.stdout)]).toEqual([
    status,
    { error: { code, message: expect.any(String) } },
  ]);
  expect(result.output).not.toContain('\u009b');
});

test('the admin socket refuses an unknown request, and internals for another version, with a code', async () => {
  for (const request of [{ command: 'dance' }, { command: 'internals', version: '9.9.9' }])
    await expect(askAgent(agent, request)).rejects.toMatchObject({ errorCode: 'unsupported' });
});

test('every flag has a variable, which a flag overrides', async () => {
  const validate = ['validate', lab.file('c.json', { mode: 'Required' })];
  const zones = async (...flags) =>
    (
      await json(
        lab.neardns([...validate, ...flags], { env: { NEARDNS_JSON: '1', NEARDNS_CLUSTER_DOMAIN: 'a.local' } }),
      )
    ).config.zones.map(({ name }) => name);
  expect([await zones(), await zones('--cluster-domain', 'b.local')]).toEqual([
    expect.arrayContaining(['a.local.']),
    expect.arrayContaining(['b.local.']),
  ]);
  expect((await lab.neardns(validate, { env: { NEARDNS_JSON: 'false' } })).stdout).toContain('is valid');
  expect((await lab.neardns(validate, { env: { NEARDNS_JSON: 'maybe' } })).status).toBe(2);
});

test('explain walks the search list, and ends with the waste and the cure', async () => {
  const explain = (...args) => lab.neardns(['explain', ...args, '--state-dir', agent.stateDir], noKubeconfig);
  const { steps, wastedQueries, cure, resolved } = await json(
    explain('api.github.com', '--namespace', 'demo', '--json'),
  );
  expect(
    steps
      .filter(({ type }) => type === 'A')
      .map(({ name, zone, source, via, result }) => [name, zone, via ?? source, result]),
  ).toEqual([
    ['api.github.com.demo.svc.cluster.local.', 'cluster.local.', 'push', 'NXDOMAIN'],
    ['api.github.com.svc.cluster.local.', 'cluster.local.', 'push', 'NXDOMAIN'],
    ['api.github.com.cluster.local.', 'cluster.local.', 'push', 'NXDOMAIN'],
    ['api.github.com.', '.', `udp://${upstream.address}`, 'ANSWER'],
  ]);
  expect([resolved, wastedQueries, cure]).toEqual([
    true,
    6,
    [expect.stringContaining('trailing dot'), expect.stringContaining('ndots')],
  ]);
  expect((await explain('api.github.com.')).stdout).toMatch(/cache hit[\s\S]*192\.0\.2\.6[\s\S]*0 of 2 queries wasted/);
  expect(await explain('172.20.211.50.demo.pod.cluster.local')).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/no kubeconfig[\s\S]*172-20-211-50\.demo\.pod/),
  });
});

test('status, top and flush', async () => {
  for (const name of [HELLO.name, HELLO.name, 'db.example.com', 'mail.example.com', 'broken.example'])
    await agent.query(name);
  expect(await agent.status()).toMatchObject({
    ready: true,
    configuration: { hash: expect.stringMatching(/^\w{64}$/) },
    subscription: { state: 'current' },
  });
  expect((await agent.ask('status')).stdout).toMatch(/I\/O path[\s\S]*cluster\.local\./);
  expect((await agent.ask('probe')).status).toBe(0);
  const top = await json(agent.ask('top', '--json'));
  expect([top.names[0], top.failingNames[0].key, top.hitRatio]).toEqual([
    { key: `${HELLO.name}.`, count: 2 },
    'broken.example. SERVFAIL',
    0.2,
  ]);
  const removed = async (...args) => (await json(agent.ask('flush', ...args, '--json'))).removed;
  expect([
    await removed('example.com'),
    await removed('DB.example.com'),
    await removed('--zone', 'example.com'),
  ]).toEqual([0, 1, 1]);
  await removed();
  expect((await agent.status()).cache.entries).toBe(0);
});

test('tail streams the queries that pass its filter, with odd bytes escaped', async () => {
  const tail = (...filter) =>
    lab.start([process.execPath, BIN, 'tail', '--state-dir', agent.stateDir, ...filter]).waitFor(/Waiting/);
  const [byName, byRcode] = [await tail('--name', 'example.com', '--json'), await tail('--rcode', 'nxdomain')];
  for (const name of [HELLO.name, 'mail.example.com', 'a\x1b[2J.example']) await agent.query(name);
  await Promise.all([byName.waitFor(/mail/), byRcode.waitFor(/NXDOMAIN/)]);
  expect(JSON.parse(byName.stdout)).toMatchObject({
    name: 'mail.example.com.',
    answers: ['mail.example.com. 30 IN A 198.51.100.25'],
  });
  expect(byRcode.stdout).toMatch(/^[^\n]* A a\\027\[2j\.example\. NXDOMAIN [^\n]*\n$/);
});

test('resolv-conf prints the file, and warns on standard error', async () => {
  const pod = lab.file(
    'pod.yaml',
    'kind: Pod\nmetadata: {namespace: shop}\nspec:\n  dnsConfig: {nameservers: [192.0.2.1, 192.0.2.2, 192.0.2.3]}\n',
  );
  expect(
    await lab.neardns([
      'resolv-conf',
      '--pod',
      pod,
      '--node-resolv-conf',
      '/dev/null',
      '--cluster-dns',
      '169.254.10.11',
    ]),
  ).toMatchObject({
    status: 0,
    stdout:
      'search shop.svc.cluster.local svc.cluster.local cluster.local\nnameserver 169.254.10.11\nnameserver 192.0.2.1\nnameserver 192.0.2.2\noptions ndots:5\n',
    stderr: expect.stringContaining('Nameserver limits were exceeded'),
  });
});

test("CoreDNS's and NodeLocal DNSCache's flags need no command", async () => {
  const [first, second, metrics] = [await freeAddress(), await freeAddress(), await freeAddress()];
  const [host, port] = first.split(':');
  await lab.serve(['-conf', lab.file('Corefile', `. {\nbind ${host}\nwhoami\n}`), `-dns.port=${port}`]);
  expect((await ask(first, 'x')).additional).toHaveLength(2);
  const template = lab.file(
    'Corefile.base',
    `.:${second.split(':')[1]} {\nbind __PILLAR__LOCAL__DNS__\nforward . __PILLAR__UPSTREAM__SERVERS__\n}`,
  );
  lab.file('kube-dns/upstreamNameservers', [upstream.address]);
  const files = ['-basecorefile', template, '-kubednscm', `${lab.root}/kube-dns`, '-upstream', upstream.address];
  await lab.serve([
    '--localip',
    host,
    '-setupinterface=false',
    '-setupiptables=false',
    '-metrics-listen-address',
    metrics,
    ...files,
  ]);
  expect([(await ask(second, 'ghcr.io')).data, (await get(`http://${metrics}/metrics`)).status]).toEqual([
    ['192.0.2.34'],
    200,
  ]);
});

test('npm start serves the demo cluster, and a second one says that the first is running', async () => {
  const dns = await freeAddress();
  const env = {
    NEARDNS_CLUSTER_LISTEN: dns,
    NEARDNS_METRICS_LISTEN: await freeAddress(),
    NEARDNS_UPSTREAM: upstream.address,
    NEARDNS_STATE_DIR: lab.directory(),
  };
  const start = [process.execPath, repoPath('scripts/start.mjs')];
  const demo = await lab.start(start, { env }).waitFor(/serving DNS/);
  const names = [...demo.stdout.matchAll(/\+short (\S+local)( SRV| CNAME)?/g)];
  expect(names).toHaveLength(5);
  for (const [, name, type = ' A'] of names)
    await until(name, async () => (await ask(dns, name, type.trim())).data.length > 0);
  expect(await lab.attempt(start, { env })).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringContaining(`already running, as process ${demo.pid} on ${dns}`),
  });
  expect(demo.stdout).not.toContain('"log":');
  demo.signal('SIGSTOP');
  expect((await lab.attempt(start, { env })).stderr).toMatch(/already running.*Ctrl-Z/s);
  demo.signal('SIGCONT');
  expect((await ask(dns, HELLO.name)).data).toEqual([HELLO.address]);
});
