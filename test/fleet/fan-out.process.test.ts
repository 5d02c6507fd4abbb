import { readFileSync } from 'node:fs';
import { afterAll, expect, test } from 'vitest';
import { Lab } from '../../scripts/lab/lab.js';
import { agentPod, startSimulatedFleet } from '../../scripts/lab/simulated-fleet.js';
import { fanOut, MAX_CONCURRENT_NODES } from '../../src/fleet/fan-out.js';
import { Fleet } from '../../src/fleet/fleet.js';

const lab = new Lab();
afterAll(() => lab.close());

const answer = (session, value, status = 0) => {
  session.stdout(JSON.stringify(value));
  session.exit(status);
};
/** A node of this version, on which every other command fails without JSON. */
const silentIn = (version) => (session) => {
  const asksVersion = session.command[1] === '--version';
  if (asksVersion) session.stdout(`${version}\n`);
  else session.stderr("error: unknown option '--new'\n");
  session.exit(asksVersion ? 0 : 2);
};
const forbidden = (verb, resource, scope) => [
  403,
  `pods "x" is forbidden: User "dev" cannot ${verb} resource "${resource}" in API group "" ${scope}`,
];

test('each kind of failing node is reported, and hides no other', async () => {
  const behaviours = {
    answers: (session) => answer(session, session.command),
    finds: (session) => answer(session, 'a finding', 1),
    foreign: (session) => session.fail('exec: "neardns": executable file not found in $PATH'),
    garbles: (session) => {
      session.stdout('<html>');
      session.exit(0);
    },
    hangs: () => {},
    older: silentIn('0.1.0'),
    silent: silentIn('0.10.0'),
    stuck: (session) => answer(session, { error: { code: 'frozen', message: 'in any words' } }, 1),
    unable: (session) => answer(session, { error: { code: 'failed', message: 'it may be frozen' } }, 1),
    vanishes: (session) => session.socket.terminate(),
  };
  const crashing = agentPod('crashes', 'dns');
  crashing.status.containerStatuses[0].state = { waiting: { reason: 'CrashLoopBackOff' } };
  const pods = [...Object.keys(behaviours), 'gone', 'guarded'].map((node) => agentPod(node, 'dns'));
  const api = await startSimulatedFleet(lab, [...pods, crashing]);
  api.exec = (session) => behaviours[session.pod.replace('agent-', '')](session);
  api.refuse = (path) => {
    if (path.includes('gone')) return [500, 'error dialing backend: no route to host'];
    return path.includes('guarded') ? forbidden('get', 'pods/exec', 'in the namespace "dns"') : undefined;
  };
  const fleet = await Fleet.connect({ kubeconfig: api.kubeconfig, requestTimeout: 120_000 });
  const results = await fanOut(await fleet.agents(), (agent) =>
    fleet.ask(agent, ['status', 'a b&c'], agent.node === 'hangs' ? 200 : undefined),
  );
  const said = results.map(({ agent, value, failure }) => [agent.node, value ?? `${failure.kind}: ${failure.reason}`]);
  expect(Object.fromEntries(said)).toEqual({
    answers: ['neardns', 'status', '--json', 'a b&c'],
    crashes: 'not-running: its agent is not running: CrashLoopBackOff',
    finds: 'a finding',
    foreign: 'foreign: its container holds no neardns; it may be NodeLocal DNSCache',
    garbles: 'failed: its answer is not JSON: "<html>"',
    gone: 'unreachable: HTTP 500: error dialing backend: no route to host',
    guarded: 'forbidden: the user "dev" lacks the right to "get" the resource "pods/exec" in the namespace "dns"',
    hangs: 'timeout: no answer within 0.2s',
    older: expect.stringMatching(/^older: the agent runs the older version 0\.1\.0/),
    silent: "failed: error: unknown option '--new'",
    stuck: 'frozen: its agent runs but does not answer, so it may be frozen',
    unable: 'failed: it may be frozen',
    vanishes: 'unreachable: the connection was lost',
  });
});

test('the fan-out is bounded, reports progress, and runs the credential plugin once', async () => {
  const nodes = Array.from({ length: 120 }, (_, index) => `node-${index}`);
  const api = await startSimulatedFleet(
    lab,
    nodes.map((node) => agentPod(node)),
  );
  const waiting = [];
  let [asked, most] = [0, 0];
  api.exec = (session) => {
    most = Math.max(most, waiting.push(session));
    if (++asked < nodes.length && waiting.length < MAX_CONCURRENT_NODES) return;
    setTimeout(() => {
      for (const each of waiting.splice(0)) answer(each, each.pod);
    }, 50);
  };
  const runs = lab.file('plugin-runs', '');
  const plugin = `echo run >>${runs}; echo '{"status": {"token": "t", "expirationTimestamp": "2999-01-01T00:00:00Z"}}'`;
  const config = JSON.parse(readFileSync(api.kubeconfig, 'utf8'));
  config.users[0].user = { exec: { command: 'sh', args: ['-c', plugin] } };
  const fleet = await Fleet.connect({ kubeconfig: lab.file('with-plugin', config), requestTimeout: 60_000 });
  const agents = await fleet.agents();
  const progress = [];
  const results = await fanOut(
    agents,
    (agent) => fleet.ask(agent, ['status']),
    (done) => progress.push(done),
  );
  expect(results.map(({ value }) => value)).toEqual(nodes.map((node) => `agent-${node}`));
  expect(most).toBe(MAX_CONCURRENT_NODES);
  expect(progress).toEqual([...nodes.keys(), nodes.length]);
  expect(readFileSync(runs, 'utf8')).toBe('run\n');
});

test('agents are found in any namespace, one for each node, and with rights in one namespace only', async () => {
  const starting = agentPod('a');
  starting.metadata.name = 'surge';
  starting.status.conditions = [];
  const api = await startSimulatedFleet(lab, [starting, agentPod('a'), agentPod('b', 'dns')]);
  const find = async (options) => {
    const fleet = await Fleet.connect({ kubeconfig: api.kubeconfig, ...options });
    return (await fleet.agents()).map(({ namespace, pod }) => `${namespace}/${pod}`);
  };
  expect(await find()).toEqual(['kube-system/agent-a', 'dns/agent-b']);
  expect(await find({ node: ['b'] })).toEqual(['dns/agent-b']);
  await expect(find({ node: ['bb'] })).rejects.toThrow('no agent on a node named "bb": did you mean "b"?');
  await expect(find({ context: 'lob' })).rejects.toThrow('has no context "lob"; did you mean "lab"?');
  await expect(find({ agentNamespace: 'shop' })).rejects.toThrow('no pod in the namespace shop has the label');
  api.refuse = (path) => (path === '/api/v1/pods' ? forbidden('list', 'pods', 'at the cluster scope') : undefined);
  expect(await find()).toEqual(['kube-system/agent-a']);
  expect(await find({ agentNamespace: 'dns' })).toEqual(['dns/agent-b']);
  api.refuse = () => forbidden('list', 'pods', 'at the cluster scope');
  await expect(find()).rejects.toThrow('lacks the right to "list" the resource "pods" at the cluster scope');
});
