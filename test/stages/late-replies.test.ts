import { expect, test } from 'vitest';
import { externalName, list } from '../../scripts/lab/objects.js';
import { a } from '../support/replies.js';
import { sharedLab } from '../support/servers.js';
import { World } from '../support/world.js';

// An upstream that answers after the timeout fails the first query. Its reply must reach the cache for the retry.

const lab = sharedLab();
const records = lab.file('records.json', list([externalName('a/db', 'db.slow.example')]));
const zoneFile = lab.file('lab.db', '@ 60 SOA ns hostmaster 1 2 3 4 5\ndb CNAME db.slow.example.\n');
const [ADDRESS, HOST] = ['192.0.2.1', 'host.example'];

function slowly({ questions: [{ name, type }] }) {
  return { delayMs: 4000, answers: [type === 'PTR' ? { type, name, ttl: 60, data: HOST } : a(name, ADDRESS)] };
}

/** Only the outer zone has a cache, so the late reply must come through the alias. */
const aliasing = (lines) => `. {\ncache\n${lines}\n}\nslow.example {\nforward . 10.0.0.1\n}`;

test.each([
  ['the built-in resolver', undefined, 'www.example', 'A'],
  ['a reverse name that kubernetes passes on', undefined, '1.2.0.192.in-addr.arpa', 'PTR'],
  ['an ExternalName', undefined, 'db.a.svc.cluster.local', 'A'],
  ['minimal', '. {\ncache\nminimal\nforward . 10.0.0.1\n}', 'www.example', 'A'],
  ['an ExternalName into another zone', aliasing('kubernetes cluster.local'), 'db.a.svc.cluster.local', 'A'],
  ['a template', aliasing('template IN A {\nanswer "{{ .Name }} 60 IN CNAME db.slow.example"\n}'), 'db.t', 'A'],
  ['a zone file', aliasing(`file ${zoneFile} lab.example`), 'db.lab.example', 'A'],
])('a late reply is not lost behind %s', async (_, config, name, type) => {
  const world = await World.serving(config, { role: 'resolver', flags: { records } });
  world.fallback = slowly;
  expect((await world.ask(name, type)).data).not.toContain(ADDRESS);
  await world.clock.advance(1100);
  const retry = await world.ask(name, type);
  expect([retry.rcode, retry.data.at(-1)]).toEqual(['NOERROR', type === 'A' ? ADDRESS : `${HOST}.`]);
});

test('a late reply is rewritten as a prompt one is', async () => {
  const config = aliasing('kubernetes cluster.local {\nttl 30\n}').replace(
    'forward',
    'rewrite ttl db.slow.example 7\nforward',
  );
  const world = await World.serving(config, { role: 'resolver', flags: { records } });
  world.fallback = slowly;
  await world.ask('db.a.svc.cluster.local');
  await world.clock.advance(1100);
  expect(await world.ask('db.a.svc.cluster.local')).toMatchObject({
    data: ['db.slow.example.', ADDRESS],
    ttls: [7, 7],
  });
});
