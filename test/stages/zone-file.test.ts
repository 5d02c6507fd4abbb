import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { atOnce } from '../../src/base/slices.js';
import { Diagnostics } from '../../src/config/diagnostics.js';
import { parseZoneFile } from '../../src/config/zone-file.js';
import { format1Names } from '../../src/stages/cache/format-1.js';
import { validate } from '../support/configs.js';
import { readFixture } from '../support/fixtures.js';
import { startDaemon } from '../support/running.js';
import { testLab } from '../support/servers.js';
import { World } from '../support/world.js';

const SOA = '@ 60 SOA ns hostmaster 1 2 3 4 5\n';
const check = (text) => validate('lab.example {\nfile /z\n}', { files: { '/z': text } });

async function running(text, options = '') {
  const lab = testLab();
  const path = join(lab.root, 'lab.db');
  if (text !== undefined) lab.file('lab.db', text);
  lab.file('config', `. {\ncache\nfile ${path} lab.example ${options}\nforward . 10.0.0.1\n}`);
  const server = {
    world: await startDaemon(lab.root),
    write: (changed) => (changed === undefined ? rmSync(path) : lab.file('lab.db', changed)),
    edit(changed) {
      server.write(changed);
      return server.world.daemon.reload();
    },
    async restart() {
      await server.world.stop();
      server.world = await startDaemon(lab.root);
    },
    ask: (name, type) => server.world.ask(`${name}.lab.example`, type),
    rejection: () => server.world.daemon.status().configuration.rejection,
  };
  onTestFinished(() => server.world.stop());
  return server;
}

test.each(
  [
    ['db A 10.0.0.300', /is no address for A. Fix: give A an address/],
    ['db AAA ::1', /not a record type. Fix: did you mean "(AAAA|CAA)"/],
    ['db MX mail', /the preference "mail" is not a number/],
    ['db A 10.0.0.1 10.0.0.2', /"10.0.0.2" is left over/],
    ['db TXT "open', /never closed. Fix: add the closing quote/],
    ['db TXT ( "a"\nx A 10.0.0.1', /"\(" is never closed/],
    ['db A 10.0.0.1 )', /closes nothing/],
    ['# a comment', /Fix: start it with ";"/],
    ['$INCLUDE other.db', /"\$INCLUDE" is not supported. Fix: write its records out/],
    ['$TTL soon', /the TTL "soon" is not a number/],
    ['bücher A 10.0.0.1', /xn-- form/],
    ['db DNAME other.example.', /type DNAME are not supported/],
    ['db TYPE14 \\# 1 ff', /type MINFO are not supported/],
    ['db HTTPS \\# 2 ff', /has 1 bytes, not 2/],
    [`db TXT ${'x'.repeat(70_000)}`, /over 64000 bytes/],
  ].map(([line, fault]) => ({ line, fault })),
)('a fault is named with its line: $fault', async ({ line, fault }) => {
  const { errors } = await check(`${SOA}${line}\n`);
  expect(errors).toEqual([expect.stringMatching(fault)]);
  expect(errors[0]).toMatch(/^\/z:2: error: /);
});

test('a zone needs an SOA record, and a record outside it is only skipped', async () => {
  expect((await check('db A 10.0.0.1')).errors).toEqual([expect.stringMatching(/no SOA record/)]);
  expect(await check(`${SOA}db. A 10.0.0.1`)).toMatchObject({
    errors: [],
    warnings: [expect.stringMatching(/^\/z:2: .*db. is outside the zone/)],
  });
});

test('a file that is cut anywhere gives faults or records, and never throws', () => {
  const text = readFixture('zones/lab.db');
  for (let end = 0; end <= text.length; end++) {
    const diagnostics = new Diagnostics();
    const records = atOnce(parseZoneFile(text.slice(0, end), 'z', 'lab.example.', diagnostics));
    expect(records.length + diagnostics.errorCount).toBeGreaterThan(0);
  }
});

test.each([
  ['a bad record', `${SOA}db A 10.0.0`, /lab.db:2: error: .*Fix: /],
  ['more than the limit', SOA + ';'.repeat(2 ** 20), /larger than the limit of 1 MiB/],
])('edits are followed, and after %s the last good file serves, also through a restart', async (_, bad, reason) => {
  const server = await running(`${SOA}db A 10.0.0.1`);
  expect((await server.ask('db')).data).toEqual(['10.0.0.1']);
  await server.edit(`${SOA}db A 10.0.0.2\nunasked A 10.0.0.2`);
  expect((await server.ask('db')).data).toEqual(['10.0.0.2']);
  await server.edit(bad);
  expect([(await server.ask('db')).data, server.rejection()]).toEqual([['10.0.0.2'], expect.stringMatching(reason)]);
  await server.restart();
  expect([(await server.ask('unasked')).data, server.rejection()]).toEqual([
    ['10.0.0.2'],
    expect.stringMatching(reason),
  ]);
  await server.edit(`${SOA}db A 10.0.0.3`);
  expect([(await server.ask('db')).data, server.rejection()]).toEqual([['10.0.0.3'], undefined]);
});

test('a missing file fails only its zone, and one that goes away leaves its records', async () => {
  const server = await running(undefined);
  expect([(await server.ask('db')).rcode, (await server.world.ask('www.example')).rcode]).toEqual([
    'SERVFAIL',
    'NOERROR',
  ]);
  await server.edit(`${SOA}db A 10.0.0.1`);
  await server.edit(undefined);
  expect((await server.ask('db')).data).toEqual(['10.0.0.1']);
});

test('answers that the first release saved are not taken for those of a zone that now has a file', async () => {
  const namesOf = async (line) => format1Names((await validate(`. {\ncache\n${line}\n}`)).zone('.'), [], undefined);
  expect([(await namesOf('')).length, await namesOf('file /z')]).toEqual([1, []]);
});

test('fallthrough passes on only the names that the file lacks', async () => {
  const server = await running(`${SOA}db TXT x`, '{\nfallthrough\n}');
  expect([(await server.ask('db')).data, (await server.ask('other')).data]).toEqual([[], ['192.0.2.1']]);
});

test("an alias takes its target's rcode, a loop fails, and a long text is split", async () => {
  const server = await running(`${SOA}lost CNAME nope\nx CNAME y\ny CNAME x\nkey TXT ${'k'.repeat(300)}`);
  expect(await server.ask('lost')).toMatchObject({ rcode: 'NXDOMAIN', data: ['nope.lab.example.'] });
  expect((await server.ask('x')).rcode).toBe('SERVFAIL');
  expect((await server.ask('key', 'TXT')).data[0].match(/k+/g).map(({ length }) => length)).toEqual([255, 45]);
});

test('with fallthrough, a name that has only names below it is passed on, and one with other types is not', async () => {
  const path = testLab().file('deep.db', '@ 60 SOA ns hostmaster 1 2 3 4 5\na.b TXT x\n');
  const world = await World.serving(`. {\nfile ${path} lab {\nfallthrough\n}\nforward . 10.0.0.1\n}`);
  expect([(await world.ask('b.lab')).data, (await world.ask('a.b.lab')).data]).toEqual([['192.0.2.1'], []]);
});
