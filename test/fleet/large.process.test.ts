import { beforeAll, expect, test } from 'vitest';
import { agentPod, nodeObject, startSimulatedFleet } from '../../scripts/lab/simulated-fleet.js';
import { BIN } from '../../scripts/setup.mjs';
import { clientPod } from '../support/fleet.js';
import { mockUpstream, sharedLab, startAgent, through } from '../support/servers.js';

// One real agent's answers are edited into those of many nodes, with faults that are hard to stage on a real one.

const lab = sharedLab();
const NODES = Array.from({ length: 60 }, (_, index) => `node-${index}`);
const real = {};
let api = {};
const nodeOf = (session) => session.pod.replace('agent-', '');
const access = () => ['--kubeconfig', api.kubeconfig, '--request-timeout', '2m'];
const neardns = (...args) => lab.neardns([...args, ...access()]);
beforeAll(async () => {
  const agent = await startAgent(lab, through(await mockUpstream(lab)));
  await agent.query('www.example');
  Object.assign(real, { status: await agent.status(), top: JSON.parse((await agent.ask('top', '--json')).stdout) });
  const ended = clientPod('shop/job-0', '10.244.7.2', 'node-7');
  ended.status.phase = 'Succeeded';
  api = await startSimulatedFleet(lab, [
    ...NODES.flatMap((node) => [agentPod(node), nodeObject(node, node !== 'node-5')]),
    nodeObject('windows-1'),
    clientPod('shop/web-\u001b[2J', '10.244.7.2', 'node-7'),
    ended,
    clientPod('bank/ledger-1', '10.244.7.3', 'node-7'),
    clientPod('shop/cart-1', '10.244.8.2', 'node-8'),
    clientPod('edge/ingress-1', '192.0.2.17', 'node-7', { hostNetwork: true }),
  ]);
});

/** Each node gives the real answer, unless it has an edit. An edit that returns null loses the connection. */
function answerWith(answer, edits) {
  api.exec = (session) => {
    const copy = structuredClone(answer);
    if (edits[nodeOf(session)]?.(copy) === null) return session.socket.terminate();
    session.stdout(JSON.stringify({ result: copy }));
    session.exit(0);
  };
}

test('status is one screen, and names only the odd nodes', async () => {
  const refuse = (status) =>
    Object.assign(status.configuration, { hash: 'f'.repeat(64), rejection: 'line 3 is wrong' });
  const crashing = api.objects.find(({ metadata }) => metadata.name === 'agent-node-6');
  const { containerStatuses } = crashing.status;
  crashing.status.containerStatuses = [
    { name: 'agent', state: { waiting: { reason: 'CrashLoopBackOff' } }, lastState: { terminated: {} } },
  ];
  answerWith(real.status, {
    'node-1': refuse,
    'node-2': refuse,
    'node-3': (status) =>
      Object.assign(status, { ready: false, whyNotReady: ['no lease'], host: { leaseHeld: false, listeners: [] } }),
    'node-4': (status) => Object.assign(status.upstreams[0], { healthy: false }),
    'node-5': () => null,
    'node-8': (status) => Object.assign(status, { version: '0.1.0' }),
    'node-9': (status) => Object.assign(status, { upstreams: 'of a later version' }),
  });
  const { status, stdout } = await neardns('status', '--all-nodes');
  crashing.status.containerStatuses = containerStatuses;
  for (const line of [
    '60 nodes: 55 serving, 2 failing open, 3 unknown; 2 not Ready',
    `54 of 60 have ${real.status.configuration.hash.slice(0, 12)}\n`,
    '2 of 60 have ffffffffffff: node-1, node-2',
    '2 of 60 REFUSED their file: node-1, node-2',
    'up on 55, DOWN on 1',
    'node-1, node-2: refused the configuration, because line 3 is wrong',
    'node-3: not ready: no lease',
    'node-5: the node itself is not Ready',
    'node-5: the connection was lost',
    'node-6: its agent is not running: CrashLoopBackOff',
    '1 of 60 has 0.1.0: node-8',
    'node-8: the agent runs the older version 0.1.0',
    'node-9: its answer is not a status',
    'windows-1: no agent',
  ])
    expect(stdout).toContain(line);
  expect(stdout).not.toMatch(/node-\d\d/);
  expect([status, stdout.split('\n').length < 24]).toEqual([1, true]);
});

test('top sums the names, and names pods, workloads and the host network', async () => {
  const clients = [
    { key: '10.244.7.2', count: 900 },
    { key: '192.0.2.17', count: 800 },
    { key: '10.244.7.99', count: 700 },
  ];
  answerWith(real.top, { 'node-7': (top) => Object.assign(top, { clients, ownAddresses: ['192.0.2.17'] }) });
  const { stdout } = await neardns('top', '--all-nodes', '--limit', '3');
  expect(stdout).toMatch(/900 +shop\/web-\\u\{1b\}\[2J +Deployment\/web +node-7 +10\.244\.7\.2\n/);
  expect(stdout).toMatch(/800 +\(host network\) +node-7 +192\.0\.2\.17: the node or edge\/ingress-1/);
  expect(stdout).toMatch(/700 +\(no such pod now\)[\s\S]* 60 {2}www\.example\./);
  expect(stdout).not.toContain('\u001b');
});

test('tail asks only the nodes of a namespace, shows only its pods, and outlives a node', async () => {
  const sessions = new Map();
  api.exec = (session) => {
    sessions.set(nodeOf(session), session);
    for (const part of ['{"result":{"skip', 'ped":0}}\n']) session.stdout(part);
  };
  const event = { time: 0, name: 'x.', rcode: 'NOERROR', durationMs: 1, error: 'late', reply: 'A'.repeat(16) };
  const line = (client) => `${JSON.stringify({ result: { skipped: 0, event: { ...event, client } } })}\n`;
  const tail = lab.start([process.execPath, BIN, 'tail', '-n', 'shop', '--json', ...access()]);
  await tail.waitFor(/from 2 agents/);
  expect([...sessions.keys()].sort()).toEqual(['node-7', 'node-8']);
  sessions.get('node-7').stdout('{"result":{"skipped":12}}\n');
  await tail.waitFor(/node-7: 12 queries were left out/);
  sessions.get('node-8').stdout('{"code":"not-running","error":"the agent has stopped"}\n');
  sessions.get('node-8').exit(1);
  await tail.waitFor(/node-8: the stream has ended, and will be tried again: its agent is starting or stopping/);
  const text = ['10.244.7.3', '127.0.0.1', '10.244.7.2'].map(line).join('');
  for (const part of [text.slice(0, -9), text.slice(-9)]) sessions.get('node-7').stdout(part);
  await tail.waitFor(/"node-7"/);
  expect(JSON.parse(tail.stdout)).toMatchObject({
    client: '10.244.7.2',
    pod: { namespace: 'shop', workload: 'Deployment/web' },
  });
  await tail.stop();
});
