import dnsPacket from 'dns-packet';
import { expect, test } from 'vitest';
import { optOf } from '../support/faults.js';
import { a, cname, silent, soa } from '../support/replies.js';
import { World } from '../support/world.js';

const NAME = 'www.example';
const AD = dnsPacket.AUTHENTIC_DATA;
const CLIENTS = { DO: { dnssecOk: true }, 'AD with EDNS': { flags: AD, edns: 1232 }, 'AD alone': { flags: AD } };

function signature({ name, type }) {
  const times = { originalTTL: 60, inception: 0, expiration: 2 ** 31 - 1 };
  const key = { algorithm: 13, keyTag: 1, signersName: 'example', signature: Buffer.alloc(8) };
  return { type: 'RRSIG', name, ttl: 60, data: { typeCovered: type, labels: 2, ...times, ...key } };
}

/** Replies as a validating resolver does, with one record in each set. */
function validated(query, { answers = [a(query.questions[0].name, '192.0.2.1')], authorities = [] } = {}) {
  const isDnssec = optOf(query)?.flag_do;
  const sign = (records) => records.flatMap((record) => (isDnssec ? [record, signature(record)] : record));
  return { flags: isDnssec || query.flag_ad ? AD : 0, answers: sign(answers), authorities: sign(authorities) };
}

/** Gives the type of each record, and for a signature the type that it signs. */
const typesOf = (records) => records.map((record) => /IN (RRSIG \w+|\w+)/.exec(record)[1]);

function expectValidated({ flags, answer }, client) {
  expect([flags.includes('ad'), typesOf(answer)]).toEqual([true, client.dnssecOk ? ['A', 'RRSIG A'] : ['A']]);
}

test.each([
  ['loses one packet', (count) => (count > 1 ? {} : undefined)],
  ['loses two packets', (count) => (count > 2 ? {} : undefined)],
  ['takes 1.4 s', (count) => ({ delayMs: count > 1 ? 0 : 1400 })],
])('an upstream that %s still gives signatures and AD', async (_, fault) => {
  for (const client of Object.values(CLIENTS)) {
    const world = await World.serving({ forwardTo: '10.0.0.1' });
    world.fallback = (query) => fault(world.asked.length) && { ...validated(query), ...fault(world.asked.length) };
    expectValidated(await world.ask(NAME, 'A', client), client);
  }
});

test.each([
  ['SERVFAIL', { rcode: 'SERVFAIL' }],
  ['a bare NXDOMAIN', { rcode: 'NXDOMAIN' }],
  ['truncation with no TCP', { flags: dnsPacket.TRUNCATED_RESPONSE }],
])('%s is no reason to ask without DO', async (_, reply) => {
  const world = await World.serving({ forwardTo: '10.0.0.1' });
  world.fallback = (_, protocol) => (protocol === 'tcp' ? { close: true } : reply);
  await world.ask(NAME, 'A', CLIENTS.DO);
  expect(new Set(world.asked.map(({ query }) => optOf(query)?.flag_do))).toEqual(new Set([true]));
});

test.each(Object.entries(CLIENTS))(
  'what others made of a silence does not weaken a query with %s',
  async (_, client) => {
    const world = await World.serving({ forwardTo: '10.0.0.1' });
    world.fallback = (query) => (optOf(query) ? silent() : validated(query));
    expect((await world.ask(NAME)).data).toEqual(['192.0.2.1']);
    world.fallback = (query) => validated(query);
    expectValidated(await world.ask(NAME, 'A', client), client);
  },
);

test('an answer from a server that rejects EDNS is not kept for clients with DO', async () => {
  const world = await World.serving({ forwardTo: '10.0.0.1', serveStale: 'Immediate' });
  world.fallback = (query) => (optOf(query) ? { rcode: 'FORMERR' } : validated(query));
  expect((await world.ask(NAME, 'A', CLIENTS.DO)).data).toEqual(['192.0.2.1']);
  world.fallback = (query) => validated(query);
  expectValidated(await world.ask(NAME, 'A', CLIENTS.DO), CLIENTS.DO);
});

test('cluster DNS is asked again with AD for the first client that sets it, but not about a cluster name', async () => {
  const world = await World.serving({ mode: 'Required' });
  world.fallback = (query) => validated(query);
  for (const name of [NAME, 'web.demo.svc.cluster.local'])
    for (const client of [{}, { flags: AD }, {}, { flags: AD }]) await world.ask(name, 'A', client);
  expect(world.asked.map(({ query }) => query.flag_ad)).toEqual([false, true, false]);
  expectValidated(await world.ask(NAME, 'A', { flags: AD }), {});
});

const proof = (name) => ({ type: 'NSEC', name, ttl: 60, data: { nextDomain: `z.${name}`, rrtypes: ['A'] } });

async function splitChain(target) {
  const kubeDNSOverrides = { '.': { forwardTo: '10.0.0.1' }, 'corp.example': { forwardTo: '10.0.0.2' } };
  const world = await World.serving({ mode: 'Required', kubeDNSOverrides });
  const answers = [cname(NAME, 'hop.example'), cname('hop.example', 'db.corp.example')];
  world.upstreams['10.0.0.1'] = (query) => validated(query, { answers, authorities: [soa(), proof('example')] });
  world.upstreams['10.0.0.2'] = target;
  const { flags, answer, authority } = await world.ask(NAME, 'A', CLIENTS.DO);
  return [flags.includes('ad'), typesOf(answer).join(), typesOf(authority).join()];
}

const ALIASES = 'CNAME,RRSIG CNAME,CNAME,RRSIG CNAME';

test('an alias into another zone keeps every signature and proof, and AD only if both parts have it', async () => {
  const denial = { answers: [], authorities: [soa(), proof('corp.example')] };
  expect([
    await splitChain((query) => validated(query)),
    await splitChain((query) => ({ ...validated(query), flags: 0 })),
    await splitChain((query) => validated(query, denial)),
  ]).toEqual([
    [true, `${ALIASES},A,RRSIG A`, 'NSEC,RRSIG NSEC'],
    [false, `${ALIASES},A,RRSIG A`, 'NSEC,RRSIG NSEC'],
    [true, ALIASES, 'SOA,RRSIG SOA,NSEC,RRSIG NSEC,NSEC,RRSIG NSEC'],
  ]);
});
