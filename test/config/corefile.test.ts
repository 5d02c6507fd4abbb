import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { loadNodeCacheConfig } from '../../src/config/node-cache.js';
import { sourcesOf, validate } from '../support/configs.js';
import { DEFAULT_COREFILES } from '../support/default-corefiles.js';
import { fixture, readFixture } from '../support/fixtures.js';

const block = (text) => `.:53 {\n${text}\n}`;

test.each([
  ...Object.entries(DEFAULT_COREFILES),
  ...readdirSync(fixture('samples'))
    .filter((name) => name.endsWith('Corefile'))
    .map((name) => [name, readFixture(`samples/${name}`)]),
])('the Corefile of %s loads unchanged, also with CRLF', async (_, text) => {
  const { config, errors } = await validate(text);
  expect(errors).toEqual([]);
  expect((await validate(`\uFEFF${text.replaceAll('\n', '\r\n')}`)).config).toEqual(config);
});

test.each([
  ['a.example, B.example:54 dns://c.example {\n}', ['a.example.:53', 'b.example.:54', 'c.example.:53']],
  ['a.example,\nb.example\n{\n}', ['a.example.:53', 'b.example.:53']],
  ['10.0.0.0/8 192.0.2.0/23:54 {\n}', ['10.in-addr.arpa.:53', '2.0.192.in-addr.arpa.:54', '3.0.192.in-addr.arpa.:54']],
  ['fd00::/15 {\n}', ['0.0.d.f.ip6.arpa.:53', '1.0.d.f.ip6.arpa.:53']],
  [':1053\nwhoami # a lone block', ['.:1053']],
  ['{$ZONE}:{%PORT%} { whoami }', ['env.example.:55']],
])('the keys of %j', async (text, keys) => {
  const { config } = await validate(text, { variables: { ZONE: 'env.example', PORT: '55' } });
  expect(config.zones.map(({ name, listener }) => `${name}:${listener.port}`)).toEqual(keys);
});

test('snippets, imports with globs, quotes and comments', async () => {
  const files = {
    '/c/d/1.inc': 'rewrite name a b',
    '/c/d/2.inc': 'import ../more',
    '/c/d/skipped': '}',
    '/c/more': 'rewrite name c d#comment',
    '/c/x.server': 'x {\nimport common\n}',
  };
  const { zone, errors } = await validate(
    '(common) {\nnsid "two # \\"words\\""\n}\n. {\nimport common\nimport d/*.inc\n}\nimport *.server',
    { files },
  );
  expect(errors).toEqual([]);
  expect(zone('.').rewrites.map(({ to }) => to)).toEqual(['b.', 'd.']);
  expect([zone('.').nsid, zone('x.').nsid]).toEqual(['two # "words"', 'two # "words"']);
});

test.each(
  [
    [block('forwrd . 10.0.0.1'), /:2: .*did you mean "forward"/],
    [block('dnssec {\nkey file x\n}'), /:2: .*dnssec: this plugin of CoreDNS is not supported. Fix: keep the CoreDNS/],
    [block('dns64 64:ff9b::/100'), /:2: .*not an IPv6 prefix/],
    [block('acl {\nblock net 10.0.0.0/33\n}'), /:3: .*not a network/],
    [block('acl {\nblock type\n}'), /:3: .*a record type is missing/],
    [block('acl {\ndeny\n}'), /:3: .*allow, block, filter, drop/],
    [block('header {\nset tc\n}'), /:3: .*aa, ra, rd/],
    [block('timeouts {\nidle 10ms\n}'), /:3: .*shorter than 1s/],
    [block('rewrite rcode a.example SERVFAIL FINE'), /"FINE" is not an rcode/],
    [block('forward . 10.0.0.1 {\npolcy random\n}'), /:3: .*did you mean "policy"/],
    [block('forward . 10.0.0.1 {\nforce_tcp now\n}'), /:3: .*"now" is not expected/],
    [block('forward .'), /an upstream is missing/],
    [block('forward . https://dns.example'), /not a supported upstream/],
    [block('forward . 10.0.0.300'), /not a supported upstream/],
    [block('loop {\nquickly\n}'), /:3: .*unknown option/],
    [block('cache 0'), /TTL above 0/],
    [block('cache\ncache'), /:3: .*given twice/],
    [block('bufsize 100'), /512 to 4096/],
    [block('rewrite edns0 local set 0xffee abc'), /not supported/],
    [block('rewrite name regex (a b'), /not a usable regular expression/],
    [block('rewrite name regex (a{1000}){1000} b'), /not a usable regular expression/],
    [block('template IN A {\nanswer "{{ if .Name }}"\n}'), /:3: .*is not supported/],
    [block('template IN A {\nanswer "{{ .Name }} IN A nope"\n}'), /no address for A/],
    [block('kubernetes cluster.local {\nmulticluster x\n}'), /not supported/],
    [block('loadbalance weighted w'), /weighted is not supported/],
    [block('constructor'), /unknown or unsupported directive/],
    ['.:53 {\nwhoami', /:1: .*never closed/],
    ['.:53 {\n}\n}', /:3: .*closes nothing/],
    ['.:53 {\n}\n. {\n}', /:3: .*given twice/],
    ['tls://. {\n}', /serving tls:\/\/ is not supported/],
    ['.:99999 {\n}', /valid port/],
    ['import file', /imports itself/],
    ['# nothing', /no server block/],
    [`. {${' a {'.repeat(20)}`, /nested more than 8/],
    [
      `(s0) {\nlog\n}\n${Array.from({ length: 9 }, (_, n) => `(s${n + 1}) {\n${`import s${n}\n`.repeat(9)}}\n`).join('')}. {\nimport s9\n}`,
      /more than 2000 imports/,
    ],
  ].map(([text, fault]) => ({ text, fault })),
)('refused: $fault', async ({ text, fault }) => {
  expect((await validate(text)).errors).toEqual([expect.stringMatching(fault)]);
});

test('a fault in an import is named in that file', async () => {
  expect((await validate(block('import x'), { files: { '/c/x': '\nnope' } })).errors).toEqual([
    expect.stringMatching(/^\/c\/x:2: /),
  ]);
});

test('an absent file is a warning for validate, and an error for a server', async () => {
  const text = block('import gone\nforward . /etc/other.conf tls://10.0.0.1 {\ntls /etc/ca.pem\n}');
  expect(await validate(text)).toMatchObject({ errors: [], warnings: { length: 3 } });
  expect((await validate(text, { offline: false })).errors).toHaveLength(3);
});

test('what has no meaning here is accepted with a notice', async () => {
  const { errors, notices } = await validate(
    block('debug\nreload 30s\ncache {\nsuccess 9984\n}\nforward . 10.0.0.1 {\nmax_idle_conns 5\n}'),
  );
  expect([errors, notices.map((notice) => notice.split(':')[1])]).toEqual([[], ['2', '3', '5', '8']]);
});

const TEMPLATE = readFixture('samples/node-local-dns.Corefile')
  .replaceAll('169.254.77.10', '__PILLAR__LOCAL__DNS__')
  .replaceAll('198.51.100.10', '__PILLAR__DNS__SERVER__');

function nodeCache(kubeDns) {
  const sources = sourcesOf({
    '/base': TEMPLATE,
    ...Object.fromEntries(Object.entries(kubeDns).map(([key, text]) => [`/kube-dns/${key}`, text])),
  });
  return loadNodeCacheConfig(
    { template: '/base', kubeDnsDirectory: '/kube-dns/', localAddresses: ['169.254.20.10', '10.96.0.10'] },
    { clusterDomain: 'cluster.local.', sources },
  );
}

test("NodeLocal DNSCache's placeholders and the kube-dns ConfigMap", async () => {
  const { config } = await nodeCache({
    stubDomains: '{"corp.example": ["192.0.2.53:54"]}',
    upstreamNameservers: '["192.0.2.8"]',
  });
  const targets = Object.fromEntries(config.zones.map(({ name, forwards }) => [name, forwards[0].to]));
  expect(targets).toMatchObject({
    'cluster.local.': [{ kind: 'cluster' }],
    '.': [{ address: '192.0.2.8' }],
    'corp.example.': [{ address: '192.0.2.53', port: 54 }],
  });
  expect(new Set(config.zones.map(({ listener }) => listener.bind.join()))).toEqual(
    new Set(['169.254.20.10,10.96.0.10']),
  );
  expect(config.http).toContainEqual({ route: 'health', address: '169.254.20.10', port: 8080 });
});

test('invalid kube-dns data is not applied, and the rest is', async () => {
  for (const stubDomains of ['{', '{"a {\\n}\\nb": ["192.0.2.1"]}', '{"a": ["192.0.2.1\\nwhoami"]}']) {
    const { config, diagnostics } = await nodeCache({ stubDomains });
    expect(config.zones).toHaveLength(4);
    expect(diagnostics).toContainEqual(expect.objectContaining({ severity: 'warning', file: '/kube-dns/stubDomains' }));
  }
});
