import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { sleep, until } from '../../scripts/lab/lab.js';
import { service, slice } from '../../scripts/lab/objects.js';
import { BIN } from '../../scripts/setup.mjs';
import { CLUSTER_FILE, HELLO } from '../support/fixtures.js';
import { clientPod, loopbackFleet } from '../support/fleet.js';
import { always } from '../support/replies.js';
import { mockUpstream, rootZone, sharedLab } from '../support/servers.js';

const lab = sharedLab();
const GOOD = rootZone({});
let fleet = {};
let upstream = {};
beforeAll(async () => {
  upstream = await mockUpstream(lab);
  fleet = await loopbackFleet(
    lab,
    { a: BIN, b: BIN },
    ['--upstream', upstream.address, '--records', CLUSTER_FILE],
    GOOD,
  );
  fleet.api.objects.push(clientPod('demo/web-1', '10.244.1.5', 'b'));
});

test('status --wait outlasts an old refusal, and fails on a new one; validate prints the same hash', async () => {
  fleet.setConfig(rootZone({ protocol: 'Pigeon\u001b[2J' }));
  fleet.deliver('b');
  const refused = await fleet.neardns('status', '--all-nodes', '--wait');
  expect(refused).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/b: refused the configuration, because .*Pigeon[\s\S]*was refused by b\./),
  });
  expect(refused.stdout).not.toContain('\u001b');
  expect((await fleet.nodes.b.ask('status')).status).toBe(1);

  fleet.setConfig(rootZone({ cacheDurationInSeconds: 77 }));
  fleet.deliver('a');
  const waiting = await fleet.start('status', '-A', '--wait', '--json').waitFor(/1 of 2 nodes serve/);
  const file = fleet.deliver('b');
  expect(await waiting.exited).toBe(0);
  const { hash } = JSON.parse((await lab.neardns(['validate', file, '--json'])).stdout);
  expect(JSON.parse(waiting.stdout)).toMatchObject({ wait: 'served', configurations: [{ hash, nodes: ['a', 'b'] }] });
  expect(await fleet.nodes.b.ask('status', '--wait')).toMatchObject({
    status: 0,
    stdout: expect.stringContaining(hash.slice(0, 12)),
  });
});

test('kubectl neardns asks every node, and shows how long an upstream takes', async () => {
  upstream.behave = (query) => sleep(600).then(() => always('192.0.2.1')(query));
  await Promise.all(Array.from({ length: 64 }, (_, index) => fleet.nodes.a.query(`slow${index}.example`)));
  upstream.behave = always('192.0.2.1');
  const plugin = join(lab.linkCommands(), 'kubectl-neardns');
  const kubectl = (...args) => lab.neardns(args, { bin: plugin, env: { ...fleet.env, NEARDNS_STATE_DIR: lab.root } });
  const { status, stdout } = await kubectl('--context', 'lab', 'status');
  expect(stdout).toMatch(/^2 nodes: 2 serving, 0 failing open; 0 not Ready\n/);
  expect(stdout).toMatch(/up on 2; p50 \d{3,}\.\d ms[\s\S]*a: \S+, a name server of the node, takes over 500 ms/);
  expect(status).toBe(1);
  expect((await kubectl('explain', 'hello', '-n', 'demo')).stdout).toMatch(/would on a,.*hello resolves as/s);
  expect(await kubectl('flush')).toMatchObject({ status: 2, stderr: expect.stringContaining('--all-nodes') });
});

test('a node whose agent is frozen counts as failing open', async () => {
  fleet.nodes.b.signal('SIGSTOP');
  const report = await fleet.json('status', '--node', 'b').finally(() => fleet.nodes.b.signal('SIGCONT'));
  expect(report).toMatchObject({ counts: { failingOpen: 1 }, nodes: [{ failure: { kind: 'frozen' } }] });
});

test("an agent's variables do not send a command to the cluster, and a flag does in spite of them", async () => {
  const env = {
    NEARDNS_KUBECONFIG: '/nonexistent',
    NEARDNS_STATE_DIR: fleet.nodes.a.stateDir,
    NEARDNS_REQUEST_TIMEOUT: '2m',
  };
  const status = async (...args) => JSON.parse((await lab.neardns(['status', '--json', ...args], { env })).stdout);
  expect(await status()).toMatchObject({ role: 'agent' });
  expect(await status('--kubeconfig', fleet.api.kubeconfig)).toMatchObject({ counts: { nodes: 2 } });
});

test('flush reaches the chosen nodes, and names one that it could not', async () => {
  for (const node of Object.values(fleet.nodes)) await node.query('-old.example');
  const { nodes } = JSON.parse((await fleet.neardns('flush', '--node', 'b', '--json', '--', '-old.example')).stdout);
  expect(nodes).toMatchObject([{ node: 'b', removed: 1 }]);
  fleet.api.refuse = (path) => (path.includes('agent-b') ? [502, 'no route'] : undefined);
  const { status, stdout } = await fleet.neardns('flush', '--all-nodes', '--', '-old.example');
  fleet.api.refuse = () => undefined;
  expect([status, stdout]).toEqual([
    1,
    expect.stringMatching(/^Dropped 1 entry on 1 of 2 nodes[\s\S]*b: HTTP 502: no route/),
  ]);
});

test('no command but doctor starts Node on a node, unless its image lacks the probe', async () => {
  const { exec } = fleet.api;
  const programs = new Set();
  const useAll = async () => {
    const tail = await fleet.start('tail', '--node', 'b').waitFor(/from 1 agent/);
    const { resolved } = await fleet.json('explain', `${HELLO.name}.`, '--node', 'b');
    await fleet.nodes.b.query('relayed.example');
    await (await tail.waitFor(/relayed\.example/)).stop();
    const [status, top] = await Promise.all(['status', 'top'].map((command) => fleet.json(command, '--node', 'b')));
    const { removed } = await fleet.json('flush', '--node', 'b', 'relayed.example');
    expect([resolved, status.counts.serving, top.failures, removed]).toEqual([true, 1, [], 1]);
  };
  try {
    fleet.api.exec = (session) => programs.add(session.command[0]) && exec(session);
    await useAll();
    expect([...programs]).toEqual(['/app/build/neardns-probe']);
    fleet.api.exec = (session) => (session.command[0] === 'neardns' ? exec(session) : session.fail('no such file'));
    await useAll();
  } finally {
    fleet.api.exec = exec;
  }
});

test('an empty name flushes nothing', async () => {
  for (const scope of [['--all-nodes'], ['--state-dir', fleet.nodes.a.stateDir]])
    expect(await fleet.neardns('flush', ...scope, '')).toMatchObject({ status: 2, stderr: 'neardns: NAME is empty\n' });
});

test('tail marks the host network, escapes names, and leaves no process on the nodes', async () => {
  const before = fleet.commands.length;
  const tail = await fleet.start('tail', '--all-nodes', '--name', 'tailed.example').waitFor(/from 2 agents/);
  for (const name of ['other.example', 'a\x1b[2J.tailed.example']) await fleet.nodes.b.query(name);
  await tail.waitFor(/NOERROR/);
  expect(tail.stdout).toMatch(/^\S+ b 127\.\S+\(host-network\) udp A a\\027\[2j\.tailed\.example\. NOERROR [^\n]*\n$/);
  await tail.stop('SIGKILL');
  await until('the remote commands to end', () => fleet.commands.slice(before).every(({ exitCode }) => exitCode === 0));
});

test("explain makes a live pod's lookup on its node, and says that a Service has no ready endpoint", async () => {
  const explain = () => fleet.json('explain', 'hello', '--pod', 'demo/web-1');
  fleet.api.objects.push(service('demo/hello', { clusterIP: HELLO.address, selector: { app: 'hello' } }));
  const { steps, ...report } = await explain();
  expect(steps[0]).toMatchObject({ name: `${HELLO.name}.`, listener: fleet.nodes.b.dns, result: 'ANSWER' });
  expect(report).toMatchObject({
    pod: 'demo/web-1',
    node: 'b',
    resolved: true,
    findings: [
      { code: 'selector-matches-no-pod', message: expect.stringContaining('resolves, but it has no ready endpoint') },
    ],
  });
  expect(report.unchecked.map(({ check }) => check)).toContain("the pod's own resolv.conf");
  fleet.api.objects.push(slice('demo/hello', ['10.244.1.9']));
  expect(await explain()).toMatchObject({ findings: [], passed: [expect.stringContaining('1 ready endpoint')] });
  expect(await fleet.neardns('explain', 'hello', '-n', 'demo', '--pod', 'web')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('did you mean demo/web-1?'),
  });
});

test.each([
  ['default', { dnsPolicy: 'Default' }, 'hello.demo', 'ClusterFirst"'],
  ['host', { hostNetwork: true }, 'hello', 'ClusterFirstWithHostNet"'],
  ['none', { dnsPolicy: 'None', dnsConfig: { nameservers: ['127.0.0.1'] } }, HELLO.name, 'dnsConfig'],
])('explain blames the DNS policy of the pod %s, and not the name', async (pod, spec, name, fix) => {
  const outside = await mockUpstream(lab);
  outside.behave = () => ({ rcode: 'NXDOMAIN' });
  fleet.api.objects.push(
    clientPod(`demo/${pod}`, '10.244.1.6', 'b', { containers: [{ name: 'app' }], ...spec }),
    service('demo/hello', HELLO.address),
  );
  const where = ['--server', outside.address, '--node-resolv-conf', lab.file('resolv.conf', 'nameserver 127.0.0.1\n')];
  expect((await fleet.json('explain', name, '--pod', `demo/${pod}`, ...where)).findings).toMatchObject([
    { code: 'dns-policy', fix: expect.stringContaining(fix) },
  ]);
});
