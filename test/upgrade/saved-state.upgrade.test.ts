// Today's build opens the files that each release has just written. All is on loopback.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { startApiServer } from '../../scripts/lab/api-server.js';
import { freeAddress } from '../../scripts/lab/client.js';
import { until } from '../../scripts/lab/lab.js';
import { namespace, service, slice } from '../../scripts/lab/objects.js';
import { CLUSTER_FILE, HELLO, readFixture } from '../support/fixtures.js';
import { outsideZone } from '../support/outside.js';
import { always } from '../support/replies.js';
import { mockUpstream, rootZone, startAgent, startResolver, testLab, through } from '../support/servers.js';
import { ALL_RELEASED, DIRECTIONS } from './builds.js';

const QUESTIONS = [
  ['ghcr.io', 'A'],
  ['mail.example.com', 'A'],
  ['ghcr.io', 'TXT'],
  ['missing.example.com', 'A'],
];

async function answersOf(server, questions) {
  const replies = await Promise.all(questions.map(([name, type]) => server.query(name, type)));
  return replies.map(({ rcode, data }) => [rcode, ...data.toSorted()]);
}

const corefile = ({ address }) => `. {\ncache 600\nforward . ${address}\n}\n`;

const hasSaved = ({ stateDir }, text) =>
  readdirSync(stateDir).some(
    (name) => /^records.*\.jsonl$/.test(name) && readFileSync(join(stateDir, name)).includes(text),
  );

describe.each(ALL_RELEASED)('after release %s', (_, bin) => {
  test.each([
    ['an agent with the built-in configuration', startAgent, (_, upstream) => through(upstream)],
    [
      "an agent with AKS's default file",
      startAgent,
      (lab, upstream) => [
        ...through(upstream),
        '--config',
        lab.file('c.json', readFixture('samples/aks-default.json')),
      ],
    ],
    ['an agent with a Corefile', startAgent, (lab, upstream) => ['--config', lab.file('Corefile', corefile(upstream))]],
    [
      'a resolver',
      startResolver,
      (_, { address }) => ['--records', CLUSTER_FILE, '--upstream', address, '--lameduck', '0s'],
    ],
  ])('%s answers from the cache that the release saved', async (_, start, argsOf) => {
    const lab = testLab();
    const upstream = await mockUpstream(lab, outsideZone);
    const args = argsOf(lab, upstream);
    const old = await start(lab, args, { bin });
    const expected = await answersOf(old, QUESTIONS);
    expect(expected.map(([rcode]) => rcode)).toEqual(['NOERROR', 'NOERROR', 'NOERROR', 'NXDOMAIN']);
    expect(await old.stop()).toBe(0);

    upstream.behave = always('192.0.2.66');
    const today = await start(lab, args, { stateDir: old.stateDir, dns: old.dns });
    expect(await answersOf(today, QUESTIONS)).toEqual(expected);
  });

  test("today's agent starts with the cache of a released agent that is still running", async () => {
    const lab = testLab();
    const upstream = await mockUpstream(lab, always('192.0.2.1', 600));
    const old = await startAgent(lab, through(upstream), { bin });
    await old.query('www.example');
    upstream.behave = always('192.0.2.66');
    const today = await startAgent(lab, through(upstream), { stateDir: old.stateDir });
    expect((await today.query('www.example')).data).toEqual(['192.0.2.1']);
  });

  test.each([
    ['localdnsconfig.json', rootZone({ hosts: { 'db.corp': ['10.0.0.1'] } }), '{"mode": "Required", "oops": 1}'],
    ['Corefile', '. {\nhosts {\n10.0.0.1 db.corp\n}\n}\n', '. {\nhots\n}\n'],
  ])('with a broken %s, the last good one that the release saved is used', async (name, good, broken) => {
    const lab = testLab();
    const args = [...through(await mockUpstream(lab)), '--config', lab.file(name, good)];
    const old = await startAgent(lab, args, { bin });
    expect(await old.stop()).toBe(0);
    lab.file(name, broken);
    const today = await startAgent(lab, args, { stateDir: old.stateDir, dns: old.dns });
    expect((await today.query('db.corp')).data).toEqual(['10.0.0.1']);
    expect(await today.metric('neardns_config_rejected')).toBe(1);
  });

  test('with the API server down, the records that the release saved are served', async () => {
    const lab = testLab();
    const api = await startApiServer(lab);
    await api.create([
      namespace('demo'),
      service('demo/hello', HELLO.address),
      service('demo/web', 'None'),
      slice('demo/web', ['web-0=172.20.9.9']),
    ]);
    const args = ['--kubeconfig', api.kubeconfig, '--upstream', await freeAddress()];
    const starts = [startResolver, startAgent];
    const released = await Promise.all(starts.map((start) => start(lab, args, { bin })));
    for (const old of released) {
      await until('the save', () => hasSaved(old, 'web-0'), 60_000);
      await old.stop('SIGKILL');
    }
    await api.process.stop('SIGKILL');

    for (const [index, start] of starts.entries()) {
      const today = await start(lab, args, { stateDir: released[index].stateDir });
      const questions = [HELLO.name, 'web-0.web.demo.svc.cluster.local'].map((name) => [name, 'A']);
      expect(await answersOf(today, questions)).toEqual([
        ['NOERROR', HELLO.address],
        ['NOERROR', '172.20.9.9'],
      ]);
      expect(await today.ready()).toBe(true);
    }
  });
});

test.each(DIRECTIONS)(
  "%s, probe and flush of one version work on the other's agent",
  async (_, agentBin, commandBin) => {
    const lab = testLab();
    const agent = await startAgent(lab, through(await mockUpstream(lab)), { bin: agentBin });
    await agent.query('www.example');
    const run = (...args) => lab.neardns([...args, '--state-dir', agent.stateDir], { bin: commandBin });
    expect(await run('probe')).toMatchObject({ status: 0, stderr: '' });
    expect(JSON.parse((await run('flush', 'www.example', '--json')).stdout).removed).toBe(1);
  },
);
