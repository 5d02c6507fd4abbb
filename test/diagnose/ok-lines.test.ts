import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { OK_LINES } from '../support/doctor.js';
import { repoPath } from '../support/fixtures.js';

const textBelow = (directory) =>
  readdirSync(repoPath(directory), { recursive: true })
    .filter((name) => name.endsWith('.ts'))
    .map((name) => readFileSync(join(repoPath(directory), name), 'utf8'))
    .join('\n');

test('each line that doctor can print as ok has a kind, and a test that breaks it', () => {
  const lines = Array.from(textBelow('src/diagnose/doctor').matchAll(/\.pass\([^'"`]*(['"`])(.*)\1/g), (it) => it[2]);
  const kinds = lines.map((line) => Object.keys(OK_LINES).find((kind) => OK_LINES[kind].test(line)) ?? line);
  expect(kinds.sort()).toEqual(Object.keys(OK_LINES).sort());
  const tests = textBelow('test/diagnose');
  expect(kinds.filter((kind) => !new RegExp(`breakAndMend\\(\\s*'${kind}'`).test(tests))).toEqual([]);
});
