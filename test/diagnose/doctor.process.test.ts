import { expect, test } from 'vitest';
import { sleep, until } from '../../scripts/lab/lab.js';
import { agentPod, runHere, startSimulatedFleet } from '../../scripts/lab/simulated-fleet.js';
import { always } from '../support/replies.js';
import { mockUpstream, rootZone, startAgent, testLab, through } from '../support/servers.js';

const slowly = async (query) => {
  await sleep(600);
  return always('192.0.2.1')(query);
};

const findingsOf = async (agent) => JSON.parse((await agent.ask('doctor', '--only', 'node', '--json')).stdout).findings;

test('an upstream that is slow only for the names that pods ask for is found', async () => {
  const lab = testLab();
  const cluster = await mockUpstream(lab);
  const upstream = await mockUpstream(lab, (query) =>
    (query.questions[0].name === 'example.com' ? always('192.0.2.1') : slowly)(query),
  );
  const agent = await startAgent(lab, ['--upstream', upstream.address, '--cluster-dns', cluster.address]);
  await Promise.all(Array.from({ length: 20 }, (_, index) => agent.query(`name-${index}.example`)));
  expect(await findingsOf(agent)).toEqual([
    expect.objectContaining({ code: 'upstream-slow', message: expect.stringContaining('half of its last replies') }),
  ]);
});

test('slow cluster DNS is told from a slow upstream, and mending each ends its finding', async () => {
  const lab = testLab();
  const [fast, slow, cluster] = await Promise.all([undefined, slowly, slowly].map((reply) => mockUpstream(lab, reply)));
  const codesWith = async ({ address }) => {
    const agent = await startAgent(lab, ['--upstream', address, '--cluster-dns', cluster.address]);
    return [...new Set((await findingsOf(agent)).map(({ code }) => code))].sort();
  };
  expect(await codesWith(slow)).toEqual(['cluster-dns-slow', 'upstream-slow']);
  expect(await codesWith(fast)).toEqual(['cluster-dns-slow']);
  cluster.behave = fast.behave;
  await until('no finding', async () => (await codesWith(fast)).length === 0);
});

test('a server that refuses every name outside its zone is not at fault', async () => {
  const lab = testLab();
  const stub = await mockUpstream(lab, ({ questions }) =>
    questions[0].name === 'corp.example' ? {} : { rcode: 'REFUSED' },
  );
  const config = rootZone({});
  config.kubeDNSOverrides['corp.example'] = { forwardTo: stub.address };
  const agent = await startAgent(lab, ['--config', lab.file('stub.json', config), ...through(await mockUpstream(lab))]);
  expect((await findingsOf(agent)).map(({ code }) => code)).not.toContain('upstream-failing');
  expect(stub.asked).not.toEqual([]);
});

test("from a laptop, doctor adds each node's findings, and names the nodes that it could not ask", async () => {
  const lab = testLab();
  const [fast, slow] = [await mockUpstream(lab), await mockUpstream(lab, slowly)];
  const [well, ill] = await Promise.all(
    [fast, slow].map(({ address }) => startAgent(lab, ['--upstream', address, '--cluster-dns', fast.address])),
  );
  const pods = ['well', 'ill-1', 'ill-2', 'crashed', 'garbled'].map((node) => agentPod(node, 'dns'));
  pods[3].status.containerStatuses[0].state = { waiting: { reason: 'CrashLoopBackOff' } };
  const fleet = await startSimulatedFleet(lab, pods);
  fleet.exec = (session) => {
    if (session.pod !== 'agent-garbled')
      return runHere(lab, session, (session.pod === 'agent-well' ? well : ill).stateDir);
    session.stdout('{"findings": [null]}');
    return session.exit(0);
  };
  const doctor = (...flags) =>
    lab.neardns(['doctor', '--kubeconfig', fleet.kubeconfig, '--state-dir', lab.root, ...flags]);

  const { findings, passed, unchecked } = JSON.parse((await doctor('--json')).stdout);
  expect(findings.map(({ code, nodes }) => [code, nodes])).toEqual([
    ['agent-not-running', ['crashed']],
    ['upstream-slow', ['ill-1', 'ill-2']],
  ]);
  expect(passed).toContain("the nodes' own checks find nothing on 1 of 5 nodes: well");
  expect(unchecked).toContainEqual(
    expect.objectContaining({ nodes: ['garbled'], reason: 'its answer is not a report' }),
  );

  const one = await doctor('--node', 'well');
  expect([one.status, one.stdout]).toEqual([
    0,
    expect.stringContaining(`on well: the upstream ${fast.address} answers`),
  ]);
  const mistyped = await doctor('--node', 'wel');
  expect([mistyped.status, mistyped.stderr]).toEqual([1, expect.stringContaining('did you mean "well"?')]);
  fleet.refuse = (path) =>
    path.endsWith('/exec') ? [403, 'User "dev" cannot get resource "pods/exec" in the namespace "dns"'] : undefined;
  expect((await doctor()).stdout).toMatch(/skipped .*well.* lacks the right to "get" the resource "pods\/exec"/);
});
