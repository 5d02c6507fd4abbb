import { truncateSync } from 'node:fs';
import { expect, test } from 'vitest';
import { hostsLines } from '../../src/config/hosts-file.js';
import { loadConfig } from '../../src/config/load.js';
import { realSources } from '../../src/config/sources.js';
import { HostsTable } from '../../src/stages/hosts/hosts.js';
import { testLab } from '../support/servers.js';
import { largestStep } from '../support/steps.js';

test('a block list is read a name at a time, and its one address keeps only the names that a reply holds', () => {
  const text = Array.from({ length: 10_000 }, (_, index) => `0.0.0.0 ad${index}.example`).join('\n');
  const table = new HostsTable();
  const lines = hostsLines(text.match(/.{1,1000}/gs), expect.unreachable);
  const { most } = largestStep(table.add(lines, { zones: ['.'], reverse: true }), () => table.size);
  expect([most, table.size]).toEqual([1, 10_000]);
  expect([table.addressesOf('ad9999.example.'), table.namesOf('0.0.0.0').length]).toEqual([['0.0.0.0'], 4700]);
});

test.each([
  ['validate refuses', true, 'error'],
  ['a server warns of', false, 'warning'],
])('%s a hosts file that is past the limit', async (_, offline, severity) => {
  const lab = testLab();
  const hosts = lab.file('hosts', '');
  truncateSync(hosts, 65 * 2 ** 20);
  const options = { clusterDomain: 'cluster.local.', sources: realSources, offline };
  const { config, diagnostics } = await loadConfig(lab.file('Corefile', `. {\nhosts ${hosts}\n}`), options);
  expect(config === undefined).toBe(offline);
  expect(diagnostics).toContainEqual(
    expect.objectContaining({ severity, message: expect.stringMatching(/hosts.*larger than the limit of \d+ MiB/) }),
  );
});
