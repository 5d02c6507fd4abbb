import { expect, test } from 'vitest';
import { writeCniResult } from '../../scripts/lab/cni-cache.js';
import { until } from '../../scripts/lab/lab.js';
import { CONFIG, RECORDS, upstream } from '../support/filters.js';
import { mockUpstream, startAgent, testLab, through } from '../support/servers.js';

const POD = '127.0.9.1';

test('an operator goes from the audit log to an allow list, audits it, enforces it, and sees why a name is blocked', async () => {
  const lab = testLab();
  const cniCache = lab.directory();
  writeCniResult(cniCache, 'sandbox-1/job', [POD]);
  const config = lab.file('config.json', CONFIG);
  const flags = [
    '--config',
    config,
    '--cni-cache',
    cniCache,
    '--audit-log',
    '--records',
    lab.file('records.json', RECORDS),
  ];
  const agent = await startAgent(lab, [...flags, ...through(await mockUpstream(lab, upstream)).slice(0, 2)]);
  const rcodeOf = async (name) => (await agent.query(name, 'A', { from: POD })).rcode;
  for (const name of ['www.packages.example', 'www.packages.example.ec2.internal', 'web.sandbox-1.svc.cluster.local'])
    await rcodeOf(name);

  const printed = await agent.ask('history', '--allow-list', '-n', 'sandbox-1');
  const needed = JSON.parse(`{${printed.stdout}}`);
  expect([printed.status, needed]).toEqual([0, { allow: ['www.packages.example'] }]);
  expect((await agent.ask('history', '--allow-list')).status).toBe(2);

  async function serve(action) {
    lab.file(config, { ...CONFIG, filters: [{ name: 'sandboxes', namespaces: ['sandbox-*'], ...needed, action }] });
    await until(action, async () => (await agent.status()).filters[0].action === action);
  }
  const explain = (name, space) => agent.ask('explain', name, '-n', space, '--server', agent.dns);
  await serve('Audit');
  expect(await rcodeOf('cdn.example')).toBe('NOERROR');
  expect((await explain('cdn.example', 'sandbox-1')).stdout).toContain('would be blocked by the filter sandboxes');

  await serve('Enforce');
  expect([await rcodeOf('www.packages.example'), await rcodeOf('other.example')]).toEqual(['NOERROR', 'NXDOMAIN']);
  const blocked = await explain('other.example', 'sandbox-1');
  expect([blocked.status, blocked.stdout]).toEqual([
    1,
    expect.stringMatching(
      /other\.example\. is blocked by the filter sandboxes: it is not in the allow list, at \S+config\.json:\d+/,
    ),
  ]);
  expect((await explain('www.packages.example', 'sandbox-1')).status).toBe(0);
  expect((await explain('other.example', 'bank')).status).toBe(0);
  expect((await agent.ask('history')).stdout).toMatch(
    /Blocked by a filter\n.*\n.*other\.example\. +sandbox-1\/job +filter sandboxes\n\nWould be blocked.*\n.*\n.*cdn\.example\./,
  );
  expect((await agent.ask('status')).stdout).toMatch(/Filters\n +sandboxes +Enforce +for sandbox-\* +1 domain/);
});

test('validate refuses a faulty list, and only warns of one that is not on this machine', async () => {
  const lab = testLab();
  const config = lab.file('config.json', { ...CONFIG, filters: [{ name: 'malware', denyFiles: ['bad.txt'] }] });
  expect(await lab.neardns(['validate', config])).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/bad\.txt:1: warning: cannot read the list/),
  });
  lab.file('bad.txt', 'a.example\n||b.example^\n');
  expect(await lab.neardns(['validate', config])).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/bad\.txt:2: error: .*Adblock/),
  });
});
