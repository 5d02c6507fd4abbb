import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ALIASES, EXTERNAL_NAMES, filtering, isBlocked, NODE, PODS, SERVICES, STRANGER } from '../support/filters.js';
import { holds } from '../support/properties.js';

// The model reads docs/filters.md literally, with text and loops. A twin agent without filters gives the real answers.

const DOMAINS = [
  ...['example', 'evil.example', 'c2.evil.example', 'packages.example', 'www.packages.example', 'cdn.example'],
  ...['bank.svc.cluster.local', '10.in-addr.arpa'],
];
const PATTERNS = ['*', 'sandbox-*', 'sandbox-1', '*-2', 'bank', 'shared', 's*d', 'default'];
const inCluster = (id) => `${id.split('/').reverse().join('.')}.svc.cluster.local`;
const reverse = (address) => `${address.split('.').reverse().join('.')}.in-addr.arpa`;
const NAMES = [
  ...DOMAINS,
  ...Object.keys(ALIASES),
  ...Object.keys({ ...SERVICES, ...EXTERNAL_NAMES }).map(inCluster),
  ...[...Object.values(SERVICES), '10.244.9.9', '10.96.9.9'].map(reverse),
  ...['notevil.example', 'evil.example.org', 'packages.example.ec2.internal', 'svc.cluster.local', 'cluster.local'],
  ...['peers.bank', 'one.peers.sandbox-1', 'web.nowhere'].map((name) => `${name}.svc.cluster.local`),
  ...['bank', 'sandbox-1'].map((space) => `10-1-2-3.${space}.pod.cluster.local`),
];

const some = (choices, minLength = 0) => fc.subarray(choices, { minLength, maxLength: 3 });
const anyFilter = fc
  .record(
    {
      namespaces: some(PATTERNS, 1),
      deny: some(DOMAINS),
      denyFiles: some(DOMAINS),
      allow: some(DOMAINS),
      seeNamespaces: some(PATTERNS),
      action: fc.constantFrom('Enforce', 'Enforce', 'Audit'),
      failOpen: fc.boolean(),
    },
    { requiredKeys: [] },
  )
  .filter(({ deny, denyFiles, allow, seeNamespaces }) => deny || denyFiles || allow || seeNamespaces);
const anyQuery = fc.record({
  who: fc.constantFrom(...Object.keys(PODS), NODE, STRANGER),
  prefix: fc.constantFrom('', '', '', '', 'nx.', 'a.b.', '_http._tcp.'),
  name: fc.constantFrom(...NAMES),
  capitals: fc.nat(),
  type: fc.constantFrom('A', 'A', 'AAAA', 'PTR', 'PTR', 'SRV', 'CNAME', 'TXT', 'NS', 'ANY'),
});

const covers = (domains, name) => domains.some((domain) => name === domain || name.endsWith(`.${domain}`));
const matches = (patterns, space) => patterns.some((it) => new RegExp(`^${it.replaceAll('*', '.*')}$`).test(space));
const isReverse = (name) => covers(['in-addr.arpa'], name);

function isAmong(patterns, filter, who) {
  if (!patterns) return true;
  return who in PODS ? matches(patterns, who) : who === STRANGER && !filter.failOpen;
}

function model(filters, who, name, type, real) {
  const enforced = filters.filter((it) => it.action !== 'Audit' && isAmong(it.namespaces, it, who));
  const hiding = enforced.filter((it) => it.seeNamespaces && isAmong(it.namespaces ?? ['*'], it, who));
  const isDenied = (each) => enforced.some(({ deny = [], denyFiles = [] }) => covers([...deny, ...denyFiles], each));
  const isHidden = (each) => {
    const [, space] = /([^.]+)\.(?:svc|pod)\.cluster\.local$/.exec(each) ?? [];
    const isOwn = space === who || covers(['kubernetes.default.svc.cluster.local'], each);
    return space !== undefined && !isOwn && hiding.some(({ seeNamespaces }) => !matches(seeNamespaces, space));
  };
  const known = [...Object.values(SERVICES), '10.244.9.9'].map(reverse);
  const isOutside = !covers(['cluster.local'], name) && !known.includes(name);
  if (isDenied(name) || isHidden(name) || (isOutside && enforced.some(({ allow }) => allow && !covers(allow, name))))
    return 'blocked by name';

  const records = real.answer.map((text) => text.toLowerCase().split(' '));
  const targetOf = (words) => words.at(-1).slice(0, -1);
  const targets = (...types) => records.filter((words) => types.includes(words[3])).map(targetOf);
  if (targets('cname').some(isDenied) || targets('cname', 'srv', 'ns').some(isHidden)) return 'blocked';
  if (hiding.length === 0 || ![name, ...targets('cname')].some(isReverse)) return real.data;
  const visible = records.filter((words) => words[3] !== 'ptr' || !isHidden(targetOf(words)));
  const wanted = type === 'ANY' ? 'ptr' : type.toLowerCase();
  return visible.some((words) => words[3] === wanted) ? visible.map((words) => words.at(-1)) : 'blocked';
}

test('the stage agrees with a plain model, over names, aliases, letter case, types and pods', async () => {
  const [server, twin] = [await filtering([]), await filtering([])];
  const seen = { 'blocked by name': 0, blocked: 0, passed: 0 };
  const sorted = (data) => data.map((each) => each.toLowerCase()).sort();
  const property = fc.asyncProperty(
    fc.array(anyFilter, { minLength: 1, maxLength: 3 }),
    fc.array(anyQuery, { minLength: 60, maxLength: 60 }),
    async (filters, queries) => {
      const toFile = (domains, index) => server.lab.file(`list-${index}`, `# a list\n${domains.join('\n')}`);
      await server.edit(
        filters.map((it, index) => ({
          ...it,
          name: `f${index}`,
          denyFiles: it.denyFiles && toFile(it.denyFiles, index),
        })),
      );
      expect(server.status().configuration.rejection).toBeUndefined();
      // A question that comes again is a hit, and then a repeated hit, also for another pod.
      const repeats = queries
        .slice(0, 8)
        .flatMap((each, index) => [each, each, { ...each, who: queries[index + 1].who }]);
      for (const { who, prefix, name, capitals, type } of [...queries, ...repeats]) {
        const spelled = (prefix + name).replace(/[a-z]/g, (it, at) => ((capitals >> at) & 1 ? it.toUpperCase() : it));
        const real = await twin.ask(who, spelled, type);
        const expected = model(filters, who, prefix + name, type, real);
        server.world.asked.length = 0;
        const reply = await server.ask(who, spelled, type);
        const context = `${who} asks ${spelled} ${type}`;
        if (typeof expected === 'string')
          expect([isBlocked(reply), reply.answer, reply.authority], context).toEqual([true, [], []]);
        else
          expect([isBlocked(reply), reply.rcode, sorted(reply.data)], context).toEqual([
            false,
            real.rcode,
            sorted(expected),
          ]);
        if (expected === 'blocked by name') expect(server.left(), context).toEqual([]);
        seen[typeof expected === 'string' ? expected : 'passed']++;
      }
    },
  );
  await holds(property, 60);
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(50);
});
