import dnsPacket from 'dns-packet';
import { expect, test } from 'vitest';
import { describe, encodeQuery } from '../../scripts/lab/client.js';
import { edited, fitted, MANGLINGS, opt } from '../support/faults.js';
import { a, addresses, always, cname, soa } from '../support/replies.js';
import { World } from '../support/world.js';

const NAME = 'n1.nodes.virtual.example';
const WEB = 'web.default.svc.cluster.local';
const right = always('192.0.2.1');

async function behind(upstream, config = {}) {
  const world = await World.serving(config);
  world.fallback = upstream;
  return world;
}

test.each(Object.entries(MANGLINGS))('the reply of a server that %s is used', async (_, fault) => {
  const world = await behind((query, protocol) => fault(query, protocol, right(query)));
  expect(await world.ask(NAME, 'A', { tcp: true })).toMatchObject({ data: ['192.0.2.1'], tookMs: 0 });
});

const text = (answers) => describe(dnsPacket.encode({ answers })).answer;
const longChain = Array.from({ length: 40 }, (_, hop) => cname(hop ? `h${hop}.example` : NAME, `h${hop + 1}.example`));

test.each([
  ['an address of another name', 'A', [a(WEB, '10.96.1.1')]],
  ['an alias of another name', 'A', [a('db.example', '192.0.2.1'), cname('other.example', WEB)]],
  ['an alias beside an unrelated address', 'A', [cname(NAME, 'db.example'), a('other.example', '192.0.2.1')]],
  ["the zone's SOA", 'SOA', [soa()]],
  ['a record of another type', 'AAAA', [a(NAME, '192.0.2.1')]],
  ['a loop', 'A', [cname('b.example', NAME), cname(NAME, 'b.example'), a('c.example', '192.0.2.1')]],
  ['a chain of 40 aliases', 'A', [...longChain, a('h40.example', '192.0.2.1')]],
])('%s is passed on as it came, and answers no other name', async (_, type, answers) => {
  const world = await behind(() => ({ answers, flags: dnsPacket.AUTHENTIC_DATA }), { forwardTo: '10.0.0.1' });
  world.upstreams['10.96.0.10'] = () => ({ rcode: 'NXDOMAIN', authorities: [soa()] });
  for (const _ of ['miss', 'hit']) {
    const reply = await world.ask(NAME, type, { dnssecOk: true, tcp: true });
    expect(reply).toMatchObject({ answer: text(answers), flags: ['rd', 'ra', 'ad'] });
  }
  expect([world.asked.length, (await world.ask(WEB)).rcode]).toEqual([1, 'NXDOMAIN']);
});

test('a chain that has the answer is put in order, without the records that are off it', async () => {
  const chain = [cname(NAME, 'db.example'), a('db.example', '192.0.2.1')];
  const world = await behind(() => ({ answers: [a('ns.example', '192.0.2.53'), ...chain.toReversed()] }));
  expect((await world.ask(NAME)).answer).toEqual(text(chain));
});

test.each([{}, { protocol: 'ForceTCP' }, '. {\nheader {\nquery clear aa\n}\nforward . 10.0.0.1\n}'])(
  "the upstream sees the client's capitals, with %j",
  async (config) => {
    const knows = (query) => (query.questions[0].name === 'Build-Cache' ? right(query) : { rcode: 'NXDOMAIN' });
    expect((await (await behind(knows, config)).ask('Build-Cache')).answer).toEqual(['Build-Cache. 60 IN A 192.0.2.1']);
  },
);

test("no client sees another's capitals", async () => {
  const world = await behind(({ questions: [{ name }] }) => ({
    answers: [cname(name, `edge.${name}`), a(`edge.${name}`, '192.0.2.1')],
  }));
  const calls = [world.send('WWW.Example'), world.send('www.EXAMPLE')];
  await world.clock.advance(0);
  expect([...calls, world.send('www.example')].map(({ reply }) => reply.data[0])).toEqual([
    'edge.WWW.Example.',
    'edge.www.EXAMPLE.',
    'edge.www.example.',
  ]);
  expect(world.asked).toHaveLength(1);
});

test('class ANY is passed on as it is, and cached beside class IN', async () => {
  const world = await behind((query) => always(query.questions[0].class === 'ANY' ? '192.0.2.2' : '192.0.2.1')(query));
  for (const _ of ['miss', 'hit']) {
    const calls = ['IN', 'ANY'].map((each) => world.send(NAME, 'A', { class: each }));
    await world.clock.advance(0);
    expect(calls.map(({ reply }) => reply.data)).toEqual([['192.0.2.1'], ['192.0.2.2']]);
  }
  expect(world.asked).toHaveLength(2);
  await world.configure('. {\ntemplate IN A {\nanswer "{{ .Name }} 60 IN A 192.0.2.3"\n}\n}');
  expect((await world.ask(NAME, 'A', { class: 'ANY' })).data).toEqual(['192.0.2.3']);
});

test.each([
  ['another ID', (query) => ({ ...right(query), id: query.id ^ 1 })],
  ['another question', (query) => ({ ...right(query), questions: [{ name: 'bank.example', type: 'A' }] })],
  ['an answer but no question', (query) => ({ ...right(query), questions: [] })],
  ['a denial but no question', () => ({ rcode: 'NXDOMAIN', authorities: [soa()], questions: [] })],
])('a reply with %s is ignored', async (_, forged) => {
  expect(await (await behind(forged)).ask(NAME)).toMatchObject({ rcode: 'SERVFAIL', tookMs: 3000 });
});

test.each([0, 1])('a refusal in a bare header that counts %i questions is an error at once', async (count) => {
  const world = await behind((query) =>
    edited(query, { rcode: 'REFUSED', questions: [] }, (bytes) => bytes.fill(count, 5, 6)),
  );
  expect(await world.ask(NAME)).toMatchObject({ rcode: 'REFUSED', tookMs: 0 });
});

test.each([
  ['refuses TCP', { close: true }, 0],
  ['drops TCP', undefined, 1900],
])('a server that truncates and %s still gives what fits', async (_, overTcp, tookMs) => {
  const world = await behind((query, protocol) =>
    protocol === 'tcp' ? overTcp : fitted(query, protocol, { answers: addresses('big.example', 100) }),
  );
  expect(await world.ask('big.example')).toMatchObject({ data: { length: 30 }, flags: ['tc', 'rd', 'ra'], tookMs });
  expect(await world.ask('big.example', 'A', { edns: 4096 })).toMatchObject({
    data: { length: 100 },
    flags: ['rd', 'ra'],
  });
});

test('a datagram cut off inside a record gives the records before it, and is not cached', async () => {
  const world = await behind((query, protocol) =>
    protocol === 'tcp'
      ? { close: true }
      : edited(query, { answers: addresses(NAME, 20) }, (bytes) => bytes.subarray(0, 512)),
  );
  expect(await world.ask(NAME)).toMatchObject({ data: { length: 11 }, flags: ['tc', 'rd', 'ra'] });
  world.fallback = right;
  expect((await world.ask(NAME)).data).toEqual(['192.0.2.1']);
});

test('truncation with no record and no TCP is a failure, not an empty answer', async () => {
  const world = await behind((_, protocol) =>
    protocol === 'tcp' ? { close: true } : { flags: dnsPacket.TRUNCATED_RESPONSE },
  );
  expect(await world.ask(NAME)).toMatchObject({ rcode: 'SERVFAIL', tookMs: 0 });
});

test("an upstream's extended error is passed on", async () => {
  const bogus = { code: 15, data: Buffer.from('\0\x06bad signature') };
  const world = await behind(() => ({ rcode: 'SERVFAIL', additionals: [opt({ options: [bogus] })] }));
  expect((await world.ask(NAME, 'A', { edns: 1232 })).opt.options).toMatchObject([bogus]);
});

test('a query with RD clear is passed on so, and its refusal is not shared with other clients', async () => {
  const world = await behind(
    (query) => (query.flag_rd ? right(query) : { rcode: 'SERVFAIL' }),
    '. {\ncache\nforward . 10.0.0.1\n}',
  );
  const calls = [world.sendBytes(encodeQuery(NAME).fill(0, 2, 3)), world.send(NAME)];
  await world.clock.advance(0);
  expect(calls.map(({ reply }) => reply.rcode)).toEqual(['SERVFAIL', 'NOERROR']);
  expect(world.send(NAME).reply.rcode).toBe('NOERROR');
});

test("as much of an SRV reply's glue as fits is kept, with all of a name's addresses or none", async () => {
  const targets = Array.from({ length: 8 }, (_, index) => `p${index}.example`);
  const world = await behind(() => ({
    answers: targets.map((target) => ({ type: 'SRV', name: 's.example', ttl: 60, data: { port: 80, target } })),
    additionals: targets.flatMap((target) => addresses(target, 4)),
  }));
  expect(await world.ask('s.example', 'SRV')).toMatchObject({
    data: { length: 8 },
    additional: { length: 12 },
    flags: ['rd', 'ra'],
  });
});
