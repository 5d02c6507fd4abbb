import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { until } from '../../scripts/lab/lab.js';
import { agentPod, nodeObject, runHere, startSimulatedFleet } from '../../scripts/lab/simulated-fleet.js';
import { breakAndMend, untimedReport } from '../support/doctor.js';
import { CLUSTER_FILE } from '../support/fixtures.js';
import { always, silent } from '../support/replies.js';
import { mockUpstream, rootZone, startAgent, startResolver, testLab } from '../support/servers.js';

const ROOT = '.:53 {\nkubernetes cluster.local\nforward . /etc/resolv.conf\n}\n';

/** Two real agents and a real resolver follow one Corefile, behind an imitated API server. The test plays kubelet. */
async function following() {
  const lab = testLab();
  const [upstream, stub] = [await mockUpstream(lab), await mockUpstream(lab)];
  const coredns = await mockUpstream(lab, (query, context) => stub.behave(query, context));
  const data = { Corefile: `${ROOT}corp.example:53 {\nforward . ${stub.address}\n}\n` };
  const api = await startSimulatedFleet(lab, [
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: 'kube-system', name: 'coredns' }, data },
    nodeObject('a'),
    nodeObject('b'),
  ]);
  const servers = {};
  async function add(name, start, flags, labels) {
    const file = lab.file(`${lab.directory()}/Corefile`, data.Corefile);
    const object = agentPod(name);
    object.spec.containers[0].volumeMounts = [{ name: 'coredns', mountPath: dirname(file) }];
    object.spec.volumes = [{ name: 'coredns', configMap: { name: 'coredns' } }];
    api.objects.push({ ...object, metadata: { ...object.metadata, ...(labels && { name, labels }) } });
    const server = await start(lab, ['--upstream', upstream.address, '--cluster-corefile', file, ...flags]);
    servers[name] = Object.assign(server, { deliver: () => lab.file(file, data.Corefile) });
  }
  const labels = { 'app.kubernetes.io/name': 'node-local-dns-resolver' };
  await add('resolver', startResolver, ['--records', CLUSTER_FILE, '--kube-dns', coredns.address], labels);
  await Promise.all(['a', 'b'].map((name) => add(name, startAgent, ['--cluster-dns', servers.resolver.dns])));
  api.exec = (session) => runHere(lab, session, servers[session.pod.replace('agent-', '')].stateDir);
  const env = { KUBECONFIG: api.kubeconfig, NEARDNS_REQUEST_TIMEOUT: '2m' };
  const neardns = (...command) => lab.neardns(command, { env });
  const json = async (...command) => JSON.parse((await neardns(...command, '--json')).stdout);
  function publish(text, names = Object.keys(servers)) {
    data.Corefile = text;
    for (const name of names) servers[name].deliver();
  }
  const doctor = async (...flags) => untimedReport(await neardns('doctor', '--json', ...flags));
  return { api, servers, stub, coredns, Corefile: data.Corefile, neardns, json, publish, doctor };
}

test('status --wait waits until the resolver has read an edit of the Corefile, and fails on a syntax error', async () => {
  const { servers, neardns, json, publish } = await following();
  publish(ROOT, ['a', 'b']);
  await until('the agents', async () => (await json('status', '-A')).nodes.every(({ uptake }) => uptake === 'served'));
  expect(await json('status', '-A', '--wait', '--timeout=1s')).toMatchObject({
    wait: 'timeout',
    resolvers: [{ pod: 'resolver', uptake: 'pending' }],
  });
  servers.resolver.deliver();
  expect((await neardns('status', '-A', '--wait')).status).toBe(0);
  publish(ROOT.replace('}', ''));
  expect(await neardns('status', '-A', '--wait')).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/Corefile:\d/),
  });
});

test("doctor's lines for the resolver and the nodes go with a syntax error in the Corefile", async () => {
  const { Corefile, publish, doctor } = await following();
  const mend = () => publish(Corefile);
  const breakOn = (name) => () => publish(ROOT.replace('}', ''), [name]);
  const ofNodes =
    (...flags) =>
    () =>
      doctor('--only', 'node', ...flags);
  await breakAndMend('resolver', ofNodes('-A'), { code: 'resolver-fault', damage: breakOn('resolver'), mend });
  await breakAndMend('allNodes', ofNodes('-A'), { code: 'corefile-invalid', damage: breakOn('a'), mend });
  await breakAndMend('oneNode', ofNodes('--node', 'a'), { code: 'corefile-invalid', damage: breakOn('a'), mend });
});

test("a stub zone's silent server is named by status, doctor and explain, and the resolver is not blamed", async () => {
  const { stub, servers, neardns, doctor } = await following();
  stub.behave = silent;
  await Promise.all(
    Array.from({ length: 20 }, (_, index) => servers.a.query(`n${index}.corp.example`).catch(() => {})),
  );
  const [status, report, explained] = await Promise.all([
    neardns('status', '-A'),
    doctor('--only', 'node', '--node', 'a'),
    neardns('explain', 'db.corp.example.', '--node', 'a'),
  ]);
  const blame = `the server ${stub.address} does not answer, and CoreDNS forwards corp.example to it`;
  expect([status.status, status.stdout]).toEqual([1, expect.stringContaining(blame)]);
  expect(status.stdout).toContain(`${servers.resolver.dns} (cluster DNS)`);
  expect(status.stdout).not.toMatch(new RegExp(`${servers.resolver.dns}, .*(is down|takes over)`));
  expect(report.findings).toMatchObject([{ code: 'stub-server-silent', message: expect.stringContaining(blame) }]);
  expect(explained.stdout).toContain(`${stub.address}, to which CoreDNS forwards it`);
  stub.behave = always('192.0.2.1');
  await until('no finding', async () => (await doctor('--only', 'node', '-A')).findings.length === 0);
});

test('from a laptop, compare asks through the probe for what is in the caches of all nodes', async () => {
  const { servers, coredns, json } = await following();
  await servers.b.query('seen-on-b.example');
  coredns.behave = (query) =>
    always(query.questions[0].name === 'seen-on-b.example' ? '192.0.2.9' : '192.0.2.1')(query);
  const ignored = ['--ignore', 'cluster.local,arpa'];
  const { comparisons } = await json('compare', '--against', coredns.address, '--settle=0s', ...ignored);
  expect(comparisons).toMatchObject([
    { node: 'a', differences: [{ code: 'route', questions: [{ name: 'seen-on-b.example.', expected: '192.0.2.9' }] }] },
  ]);
});

test('compare also works where the image lacks the probe, and names a node that it cannot reach', async () => {
  const { api, coredns, json } = await following();
  const { exec } = api;
  api.exec = (session) => (session.command[0] === 'neardns' ? exec(session) : session.fail('no such file'));
  api.refuse = (path) => (path.includes('agent-b/exec') ? [502, 'no route'] : undefined);
  expect(await json('compare', '-A', '--against', coredns.address, '--ignore', 'cluster.local,arpa')).toMatchObject({
    same: false,
    comparisons: [{ node: 'a', complete: true, differences: [] }],
    failures: [{ node: 'b', reason: expect.stringContaining('no route') }],
  });
});

test('status names the pools, and a node on which two DaemonSets have an agent', async () => {
  const { api, neardns } = await following();
  const [a, b] = ['agent-a', 'agent-b'].map((name) => api.objects.find(({ metadata }) => metadata.name === name));
  b.metadata.labels['neardns-pool'] = 'canary';
  expect((await neardns('status', '-A')).stdout).toMatch(/Pools +canary: b\n.*1 of 1 in the pool canary has/s);
  a.metadata.ownerReferences = [{ name: 'one' }];
  api.objects.push({ ...a, metadata: { ...a.metadata, name: 'a', ownerReferences: [{ name: 'two' }] } });
  expect(await neardns('status', '-A')).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('a: the DaemonSets kube-system/one and kube-system/two each have an agent there'),
  });
});

test("a host of the agent's that its fallback lacks", async () => {
  const lab = testLab();
  const upstream = ['--upstream', (await mockUpstream(lab)).address];
  const pinned = rootZone({ hosts: { 'pinned.example': '10.1.0.5' } });
  const theirs = lab.file('theirs.json', pinned);
  const resolver = await startResolver(lab, ['--records', CLUSTER_FILE, '--agent-config', theirs, ...upstream]);
  const agent = await startAgent(lab, [
    '--config',
    lab.file('ours.json', pinned),
    '--cluster-dns',
    resolver.dns,
    ...upstream,
  ]);
  await breakAndMend('sameAnswers', async () => untimedReport(await agent.ask('doctor', '--only', 'node', '--json')), {
    code: 'fallback-differs',
    damage: () => lab.file(theirs, rootZone({})),
    mend: () => lab.file(theirs, pinned),
  });
});

test("doctor's findings on an agent's files go when the files are mended", async () => {
  const lab = testLab();
  const records = lab.file('records', readFileSync(CLUSTER_FILE, 'utf8'));
  const config = lab.file('config.json', rootZone({}));
  const agent = await startAgent(lab, [
    '--config',
    config,
    '--records',
    records,
    '--upstream',
    (await mockUpstream(lab)).address,
  ]);
  const codesAre = (...codes) =>
    until(`the findings ${codes}`, async () => {
      const { findings } = untimedReport(await agent.ask('doctor', '--config', config, '--only', 'node', '--json'));
      expect(findings.map(({ code }) => code).sort()).toEqual(codes);
      return true;
    });
  lab.file(config, rootZone({ protocol: 'PreferUPD' }));
  lab.file(records, '{"items": [');
  await codesAre('config-invalid', 'config-rejected', 'records-old');
  lab.file(config, rootZone({ protocol: 'PreferUDP' }));
  lab.file(records, { apiVersion: 'v1', kind: 'List', items: [] });
  await codesAre();
});
