import { BlockList } from 'node:net';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { validate } from '../support/configs.js';
import { holds } from '../support/properties.js';
import { World } from '../support/world.js';

const lines = (count, lineOf) => Array.from({ length: count }, (_, index) => lineOf(index)).join('\n');
const block = (keys, ...parts) => `${keys} {\n${parts.join('\n')}\nforward . 10.0.0.1\n}\n`;
const answering = (scope, address, more = '') =>
  `template IN A ${scope} {\nanswer "{{ .Name }} 60 IN A ${address}"\n${more}\n}`;
const networks = (count) => lines(count, (index) => `10.${index >> 9}.${(index >> 1) & 255}.${(index & 1) * 128}/25`);

test('12,000 templates answer their own names, and let others pass', async () => {
  const denials = lines(12_000, (index) => `template IN A t${index}.example {\nrcode NXDOMAIN\n}`);
  const world = await World.serving(block('.', denials));
  expect([(await world.ask('t11999.example')).rcode, (await world.ask('www.example')).data]).toEqual([
    'NXDOMAIN',
    ['192.0.2.1'],
  ]);
});

test('templates are tried in the order of their lines, whatever their zones', async () => {
  const first = answering('example', '192.0.2.11', 'match ^a\nfallthrough');
  const world = await World.serving(
    block('.', first, answering('b.example', '192.0.2.12'), answering('example', '192.0.2.13')),
  );
  const replies = await Promise.all(['a.b.example', 'c.b.example', 'c.example'].map((name) => world.ask(name)));
  expect(replies.map(({ data }) => data[0])).toEqual(['192.0.2.11', '192.0.2.12', '192.0.2.13']);
});

test('rewrites of exact names keep their places among the other rules', async () => {
  const rules = [
    'exact b.lan x.lan',
    'exact a.lan b.lan',
    'suffix .lan .corp',
    'exact b.lan y.lan',
    'exact b.corp c.corp',
  ];
  const world = await World.serving(block('.', ...rules.map((rule) => `rewrite continue name ${rule}`)));
  for (const name of ['a.lan', 'b.lan', 'b.corp']) await world.ask(name);
  expect(world.asked.map(({ name }) => name)).toEqual(['c.corp', 'x.corp', 'c.corp']);
});

test('an acl decides as if its policies were tried one by one', async () => {
  const policy = fc.record({
    zone: fc.constantFrom('.', 'example', 'a.example', 'b.example'),
    action: fc.constantFrom('allow', 'block', 'filter'),
    type: fc.constantFrom('*', 'A', 'TXT'),
    net: fc.constantFrom('*', '0.0.0.0/0', '::/0', '10.0.0.0/8', '10.1.0.0/17', '10.1.128.7/32', '10.1.200.1/9'),
  });
  const holdsClient = (net, client) => {
    const [address, bits] = net.split('/');
    if (net === '*' || net === '::/0') return net === '*';
    const list = new BlockList();
    list.addSubnet(address, Number(bits));
    return list.check(client);
  };
  await holds(
    fc.asyncProperty(fc.array(policy, { minLength: 1, maxLength: 8 }), async (policies) => {
      const acls = policies.map(({ zone, action, type, net }) => `acl ${zone} {\n${action} type ${type} net ${net}\n}`);
      const world = await World.serving(block('.', ...acls));
      for (const client of ['10.1.0.2', '10.1.128.7', '10.200.0.1', '192.0.2.9']) {
        const { action = 'allow' } =
          policies.find((each) => each.zone !== 'b.example' && each.type !== 'TXT' && holdsClient(each.net, client)) ??
          {};
        const { rcode, data } = await world.ask('www.a.example', 'A', { client });
        expect(rcode === 'REFUSED' ? 'block' : data.length === 0 ? 'filter' : 'allow').toBe(action);
      }
    }),
    40,
  );
});

test("a block's lines are read as often for 129 keys as for one", async () => {
  const readings = async (keys) => {
    let count = 0;
    const hosts = `hosts /dev/null {\n${lines(500, (index) => `10.0.0.1 h${index}.example`)}\n}`;
    const rules = lines(500, (index) => `acl {\nblock net 10.1.0.${index >> 1}\n}\nrewrite name r${index} example`);
    const { config } = await validate(block(keys, hosts, rules));
    const [{ hosts: table, acl, rewrites }] = config.zones;
    for (const [item, field] of [
      [table.entries.at(-1), 'name'],
      [acl.at(-1), 'policies'],
      [rewrites.at(-1), 'to'],
    ]) {
      const value = item[field];
      Object.defineProperty(item, field, { enumerable: true, get: () => ++count && value });
    }
    await new World().serve(config);
    return count;
  };
  expect(await readings('example 10.0.0.0/9')).toBe(await readings('example'));
});

test.each(
  [
    [`${networks(20_000).replaceAll('\n', ',')} {\n}`, /networks stand for over 20000 reverse zones/],
    [block('.', `cache 30 ${networks(200).replaceAll('\n', ' ')}`), /networks stand for over/],
    [`${networks(20).replaceAll('\n', ',')} {\n}`, /more than 2000 zones/],
    [block('10.0.0.0/9', 'forward 10.0.0.0/9 10.0.0.2'), /more than 5000 forwards/],
    [
      block(
        '.',
        lines(201, () => 'template IN A {\nmatch a\n}'),
      ),
      /201 patterns for one zone/,
    ],
    [
      block(
        '.',
        lines(201, () => 'rewrite name regex a b'),
      ),
      /201 regular expressions/,
    ],
    [
      block(
        '.',
        lines(1001, () => 'rewrite name suffix a b'),
      ),
      /1001 rules that name no exact name/,
    ],
    [
      block(
        '.',
        lines(1001, () => 'log'),
      ),
      /1001 rules/,
    ],
    [
      block(
        '.',
        lines(1000, () => 'forward a 10.0.0.2'),
      ),
      /1001 zones to forward/,
    ],
  ].map((row) => row.toReversed()),
)('validate says %s', async (message, text) => {
  expect((await validate(text)).errors).toEqual([expect.stringMatching(message)]);
});
