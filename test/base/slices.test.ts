import fc from 'fast-check';
import { expect, test } from 'vitest';
import { digestInSlices, fingerprint } from '../../src/base/digest.js';
import { readPieces, readText } from '../../src/base/files.js';
import { inSlices } from '../../src/base/slices.js';
import { decodePieces, decodeText } from '../../src/base/text.js';
import { FileSnapshot } from '../../src/config/files.js';
import { settle } from '../support/fake-clock.js';
import { holds } from '../support/properties.js';
import { testLab } from '../support/servers.js';
import { timePassesWith } from '../support/slices.js';

test('a job that would never end by itself lets other work run', async () => {
  const timer = { hasRun: false };
  setTimeout(() => Object.assign(timer, { hasRun: true }), 1);
  function* job() {
    while (!timer.hasRun) yield;
    return 'done';
  }
  expect(await inSlices(job())).toBe('done');
});

test('the digest of large data depends on all of it, and not on the order of keys or on what is shared', async () => {
  await holds(
    fc.asyncProperty(fc.jsonValue({ maxDepth: 3 }), async (small) => {
      const rows = Array.from({ length: 300 }, (_, index) => ({ z: index, gone: undefined, small }));
      const value = { b: [...rows, undefined], 7: small, gone: undefined, a: new FileSnapshot('f', 'text') };
      const { a, ...copy } = value;
      const alike = { a, ...structuredClone(copy) };
      const others = [
        { ...value, a: new FileSnapshot('f', 'other') },
        { ...value, b: [...rows, 0] },
        { ...value, b: rows.toReversed() },
      ];
      const digests = await Promise.all([value, value, alike, ...others].map(digestInSlices));
      expect(digests.map((digest) => digest === digests[0])).toEqual([true, true, true, false, false, false]);
    }),
    20,
  );
});

test.each(['utf8', 'utf16le', 'utf16be'])('%s gives the same text and digest wherever its chunks end', async (form) => {
  const text = '\uFEFFa\r\nb "é😀"\r\r\nc\rd\\\n\n\r';
  const bytes = form === 'utf16be' ? Buffer.from(text, 'utf16le').swap16() : Buffer.from(text, form);
  const plain = 'a\nb "é😀"\nc\nd\\\n\n\n';
  expect(decodeText(bytes)).toBe(plain);
  for (let size = 3; size < 12; size++) {
    const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) =>
      bytes.subarray(at * size, (at + 1) * size),
    );
    const snapshot = await FileSnapshot.ofPieces('f', decodePieces(chunks));
    expect([snapshot.text, snapshot.toJSON().digest]).toEqual([plain, fingerprint(plain)]);
  }
});

test.each(['LE', 'BE'])('UTF-16 %s without a byte-order mark is refused, with its cause and fix', async (order) => {
  const bytes = Buffer.from('{"mode": "Required"}', 'utf16le');
  const path = testLab().file('wide', order === 'BE' ? bytes.swap16() : bytes);
  const message = `cannot read ${path}: it is UTF-16 without a byte-order mark; save it as UTF-8`;
  expect(() => readText(path, 1024)).toThrow(message);
  await expect(FileSnapshot.ofPieces(path, readPieces(path, 1024))).rejects.toThrow(message);
});

test('a file that is read in pieces is refused for the same reasons as one that is read whole', async () => {
  const lab = testLab();
  for (const path of [lab.root, `${lab.root}/absent`, '/dev/zero', lab.file('large', 'x'.repeat(2 ** 20 + 1))]) {
    const error = await FileSnapshot.ofPieces(path, readPieces(path, 2 ** 20)).catch((thrown) => thrown);
    expect(() => readText(path, 2 ** 20)).toThrow(error.message);
  }
});

test.each([
  ['a quiet node', 0, 20],
  ['a node whose queries take 1 ms of each turn', 100, 100],
  ['a flooded node', 5000, 300],
])('on %s, a slice is as long as the pause before it, within bounds', async (_, unitsBetween, unitsInSlice) => {
  await settle();
  let [done, elsewhere] = [0, 0];
  timePassesWith(() => done + elsewhere);
  function* job() {
    while (++done < 3000) yield;
  }
  const finished = inSlices(job());
  const slices = [];
  for (let before = done; slices.length < 4; before = done) {
    elsewhere += unitsBetween;
    await settle();
    slices.push(done - before);
  }
  await finished;
  expect(slices.map((units) => Math.round(units / 10) * 10)).toEqual(Array(4).fill(unitsInSlice));
});
