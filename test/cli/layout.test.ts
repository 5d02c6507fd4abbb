import { stripVTControlCharacters, styleText } from 'node:util';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { hang, table, wrap } from '../../src/cli/layout.js';
import { printRemark } from '../../src/cli/output.js';
import { commandLine } from '../../src/diagnose/doctor/shell.js';
import { holds } from '../support/properties.js';

test('a line breaks between words, and a word that is too long stays whole', () => {
  expect(wrap('  one two three a.very.long.name.example four', 14)).toEqual([
    '  one two',
    '    three',
    '    a.very.long.name.example',
    '    four',
  ]);
});

test('colours take no room', () => {
  const red = (text) => styleText('red', text, { validateStream: false });
  const lines = hang(`${red('FOUND')} `, red('one two three'), 13);
  expect(lines.map(stripVTControlCharacters)).toEqual(['FOUND one two', '      three']);
});

test('a table wraps its last column, and moves columns that have no room to a line of their own', () => {
  const rows = [
    ['NAME', 'ASKED BY', 'RESULT'],
    ['ledger.bank.svc.cluster.local.', 'bank/report', 'SERVFAIL: no upstream answered in time'],
  ];
  expect(table(rows, '', 80)).toEqual([
    'NAME                            ASKED BY     RESULT',
    'ledger.bank.svc.cluster.local.  bank/report  SERVFAIL: no upstream answered in',
    '                                             time',
  ]);
  expect(table(rows, '', 60)).toEqual([
    'NAME                            ASKED BY',
    '    RESULT',
    'ledger.bank.svc.cluster.local.  bank/report',
    '    SERVFAIL: no upstream answered in time',
  ]);
});

test('any table fits 80 columns, and keeps every word in its order', () => {
  const cell = fc
    .array(fc.stringMatching(/^[a-z.]{1,70}$/, { size: 'large' }), { maxLength: 6 })
    .map((words) => words.join(' '));
  const wordsOf = (texts) => texts.join(' ').split(' ').filter(Boolean);
  holds(
    fc.property(fc.array(fc.array(cell, { maxLength: 8 }), { maxLength: 4 }), (rows) => {
      const lines = table(rows, '  ', 80);
      expect(lines.filter(({ length }) => length > 80)).toEqual([]);
      expect(wordsOf(lines)).toEqual(wordsOf(rows.flat()));
    }),
    200,
  );
});

test('a long command to paste is continued with a backslash', () => {
  const words = 'kubectl -n kube-system create poddisruptionbudget kube-dns --selector=k8s-app=kube-dns'.split(' ');
  expect(commandLine(...words, 'two words').split('\n')).toEqual([
    'kubectl -n kube-system create poddisruptionbudget kube-dns \\',
    "  --selector=k8s-app=kube-dns 'two words'",
  ]);
});

test("a node's text cannot add a line to a remark", () => {
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  printRemark('a: failed\nb: streaming');
  expect(write.mock.calls).toEqual([['a: failed\\u{a}b: streaming\n']]);
});
