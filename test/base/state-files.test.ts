import { readdirSync, utimesSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { newSocketPath } from '../../src/admin/socket.js';
import { save } from '../../src/base/saved-file.js';
import { purgeStateFiles } from '../../src/base/state-files.js';
import { removeUnusedRecords } from '../../src/cluster/saved-records.js';
import { testLab } from '../support/servers.js';

const OURS = [
  'agent-audit.jsonl',
  'agent-cache.jsonl',
  'agent-cache.jsonl.0123456789abcdef.tmp',
  'agent-configuration.jsonl',
  'agent-history.jsonl',
  'cluster-dns.jsonl',
  'records-0123456789ab.jsonl',
  'records-0123456789abcdef.jsonl',
  'records.jsonl',
  'resolver-cache.jsonl',
  'resolver-configuration.jsonl',
];
const OTHERS = [
  'admin-api-v1.sock',
  'admin.sock',
  'agent-cache.jsonl.backup',
  'agent-cache.jsonl.mine.tmp',
  'audit.jsonl',
  'audit.jsonl.0123456789abcdef.tmp',
  'events.jsonl.1',
  'my-agent-cache.jsonl',
  'records-backup.jsonl',
];

/** A state directory that another program shares, with every file years old. */
function sharedDirectory(names) {
  const lab = testLab();
  for (const name of [...names, ...OTHERS]) utimesSync(lab.file(name, ''), 1, 1);
  return lab.root;
}

test("purging deletes what any release has written, and no other program's files", () => {
  const directory = sharedDirectory([...OURS, basename(newSocketPath('/state', 0))]);
  expect(purgeStateFiles(directory)).toBe(OURS.length + 1);
  expect(readdirSync(directory).sort()).toEqual(OTHERS);
  expect(purgeStateFiles(join(directory, 'absent'))).toBe(0);
});

test("clearing up old records and half-written files leaves other programs' files alone", async () => {
  const directory = sharedDirectory(['records-0123456789ab.jsonl', 'agent-cache.jsonl.0123456789abcdef.tmp']);
  await removeUnusedRecords(directory, []);
  await save(join(directory, 'agent-cache.jsonl'), { kind: 'cache', version: 1 }, 0, []);
  expect(readdirSync(directory).sort()).toEqual([...OTHERS, 'agent-cache.jsonl'].sort());
});
