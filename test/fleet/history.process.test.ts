import { beforeAll, expect, test } from 'vitest';
import { get } from '../../scripts/lab/client.js';
import { writeCniResult } from '../../scripts/lab/cni-cache.js';
import { until } from '../../scripts/lab/lab.js';
import { BIN } from '../../scripts/setup.mjs';
import { clientPod, loopbackFleet } from '../support/fleet.js';
import { always } from '../support/replies.js';
import { mockUpstream, rootZone, sharedLab, through } from '../support/servers.js';

const lab = sharedLab();
const WEB = '127.7.0.2';
let fleet = {};
let agent = {};
const refusal = (resource) => [403, `User "dev" cannot get resource "${resource}" in the namespace "dns"`];

beforeAll(async () => {
  const upstream = await mockUpstream(lab, (query) =>
    query.questions[0].name.startsWith('broken') ? { rcode: 'SERVFAIL' } : always('192.0.2.1')(query),
  );
  const directory = lab.directory();
  const flags = ['--cni-cache', directory, '--audit-log', '--audit-interval', '1s', ...through(upstream)];
  fleet = await loopbackFleet(lab, { a: BIN }, flags, rootZone({}));
  agent = fleet.nodes.a;
  fleet.api.objects.push(clientPod('shop/web-0', WEB, 'a'));
  writeCniResult(directory, 'shop/web-0', [WEB]);
  for (const name of ['broken.example', 'api.example']) await agent.query(name, 'A', { from: WEB });
  await agent.query('broken.test');
});

test('beside an agent, history, top, tail and explain name the pod, and no name is on the open port', async () => {
  const { stdout } = await agent.ask('history', '--pod', 'shop/web*', '--since', '10m');
  expect(stdout).toMatch(/Failed lookups\n.*\n.* 1 +broken\.example\. +shop\/web-0 +SERVFAIL\n\nEvents\n/);
  expect((await agent.ask('top')).stdout).toMatch(/2 +127\.7\.0\.2 +shop\/web-0\n/);
  expect((await agent.ask('explain', 'broken.example.')).stdout).toMatch(
    /Recent failures.*\n +\S+ ago +1 query failed +broken\.example\. +shop\/web-0 +SERVFAIL\n$/,
  );
  const tail = await lab
    .start([process.execPath, BIN, 'tail', '-n', 'shop', '--state-dir', agent.stateDir])
    .waitFor(/Waiting/);
  for (const from of ['127.7.0.3', WEB]) await agent.query('api.example', 'A', { from });
  expect((await tail.waitFor(/NOERROR/)).stdout).toMatch(/^\S+ shop\/web-0 udp A api\.example\. [^\n]*\n$/);
  expect((await get(`http://${agent.http}/metrics`)).body).not.toMatch(/example|web-0/);
});

test('a user who may only read logs gets the same history and status, with their age', async () => {
  const failed = { name: 'broken.example.', node: 'a', pod: 'web-0', workload: 'Deployment/web', count: 1 };
  expect(await fleet.json('history', '-A', '-n', 'shop')).toMatchObject({ lookups: [failed], nodes: [{ node: 'a' }] });
  fleet.api.refuse = (path) => (path.endsWith('/exec') ? refusal('pods/exec') : undefined);
  await until(
    'the log',
    () => /"log":"history".*broken\.test/.test(agent.stdout) && agent.stdout.includes('"api.example."'),
  );
  expect(await fleet.json('history', '-A', '--name', 'example')).toMatchObject({
    lookups: [failed],
    events: [{ kind: 'started' }],
    nodes: [{ loggedSecondsAgo: expect.any(Number), failure: { kind: 'forbidden' } }],
  });
  expect((await fleet.neardns('history', '-A', '--audit', '-n', 'shop', '--name', 'api.example')).stdout).toMatch(
    /api\.example\. +shop\/web-0 +Deployment\/web +a +192\.0\.2\.1\n/,
  );
  expect(await fleet.neardns('status', '--node', 'a', '--wait')).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/Pod names .* known from[\s\S]*Read from logs, as last written: a \S+ ago/),
  });
  fleet.api.refuse = (path) => (/\/(exec|log)$/.test(path) ? refusal(`pods/${path.split('/').pop()}`) : undefined);
  expect(await fleet.neardns('history', '-A')).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/a: the user "dev" lacks .*"pods\/exec".*, and .*"pods\/log"/),
  });
});
