import { expect, test } from 'vitest';
import { formatDiagnostic } from '../../src/config/diagnostics.js';
import { parseConfig } from '../../src/config/load.js';
import { parseResolvConf } from '../../src/config/resolv-conf.js';
import { readNameservers } from '../../src/destinations/server-discovery.js';
import { sourcesOf, validate } from '../support/configs.js';
import { readFixture } from '../support/fixtures.js';

const CLEAN = readFixture('samples/aks-default.json');
const withZone = (name, settings, section = 'kubeDNSOverrides') =>
  JSON.stringify({ mode: 'Required', [section]: { [name]: settings } });

test.each([
  ['a byte-order mark and CRLF', `\uFEFF${CLEAN.replaceAll('\n', '\r\n')}`],
  ['UTF-16 LE', Buffer.from(`\uFEFF${CLEAN}`, 'utf16le')],
  ['UTF-16 BE', Buffer.from(`\uFEFF${CLEAN}`, 'utf16le').swap16()],
  ['upper case', CLEAN.toUpperCase()],
  ['snake case', CLEAN.replace(/"[a-z]\w+":/g, (key) => key.replace(/([a-z])([A-Z])/g, '$1_$2').toLowerCase())],
  ['comments', `# one\n// two\n${CLEAN.replace('{', '{ /* three */ # four\n')}`],
  ['trailing commas', CLEAN.replaceAll('"Immediate"', '"Immediate",')],
  ['quoted numbers', CLEAN.replace(/: (\d+)/g, ': "$1"')],
  ['final dots', CLEAN.replaceAll('cluster.local', 'cluster.local.')],
  ["Azure's output", `{"localDNSProfile": ${CLEAN.replace('{', '{"state": "Enabled",').replaceAll('1000', 'null')}}`],
])('%s means the same as the clean file', async (_, content) => {
  const { config, errors } = await validate(content);
  expect(errors).toEqual([]);
  expect(config).toEqual((await validate(CLEAN)).config);
});

test("nothing but the mode gives AKS's defaults, with IfSlow and the caps of the cluster's Corefile", async () => {
  const written = CLEAN.replaceAll('Immediate', 'IfSlow');
  const [bare, clean] = await Promise.all(['{"mode": "Required"}', written].map((content) => validate(content)));
  const settled = ({ config }) => config.zones.map(({ inherits: _, ...zone }) => zone);
  expect(settled(bare)).toEqual(settled(clean));
  expect([bare.zone('.').inherits, clean.zone('.').inherits]).toEqual([['success', 'denial', 'rotate'], ['rotate']]);
});

test('a file that does not start as JSON is read as a Corefile, and one named .json is told why', async () => {
  const options = { clusterDomain: 'cluster.local.', sources: sourcesOf({}) };
  const remarks = async (text, file) =>
    (await parseConfig(text, file, options)).diagnostics.map(formatDiagnostic).join('\n');
  expect(await remarks(`Our settings\n${CLEAN}`, 'c.json')).toMatch(/^c.json:1: error: it does not start with "\{"/);
  expect(await remarks(`Our settings\n${CLEAN}`, 'Corefile')).not.toContain('does not start with');
  expect(await remarks('. {\nforward . 10.0.0.1\n}', 'c.json')).toBe('');
});

test("AKS's spellings and defaults", async () => {
  const { config, zone, notices } = await validate(readFixture('samples/aks-spellings.json'));
  expect(config.mode).toBe('Preferred');
  expect(zone('.', 'node').cache).toMatchObject({
    success: { maxTtl: 600 },
    denial: { maxTtl: 600 },
    stale: { windowSeconds: 900, waitMs: 1800 },
  });
  expect(zone('cluster.local.', 'node').forwards).toMatchObject([{ to: [{ kind: 'cluster' }], transport: 'tcp' }]);
  expect(zone('depot.example.')).toMatchObject({
    log: [{ zones: ['.'] }],
    forwards: [{ policy: 'round_robin', to: [{ kind: 'node' }] }],
  });
  expect(zone('mill.example.').cache.stale).toBeUndefined();
  expect(zone('sparse.example.')).toMatchObject({
    errors: [],
    cache: { success: { maxTtl: 15 } },
    forwards: [{ to: [{ kind: 'cluster' }], transport: 'udp', maxConcurrent: 1000 }],
  });
  expect(notices).toHaveLength(2);
});

test("Karpenter's lists and durations", async () => {
  const { zone } = await validate(readFixture('samples/karpenter-list-form.json'));
  expect(zone('.', 'node')).toMatchObject({
    cache: { success: { maxTtl: 3600 }, stale: { windowSeconds: 5400 } },
    forwards: [{ maxConcurrent: 800 }],
  });
});

test('our additions', async () => {
  const settings = {
    serveStale: 'IfSlow',
    staleAfterMilliseconds: 40,
    protocol: 'ForceTCP',
    forwardTo: ['192.0.2.53', 'tls://192.0.2.1%dns.example'],
    hosts: { 'a.corp': '192.0.2.9' },
  };
  expect((await validate(withZone('corp', settings))).zone('corp.')).toMatchObject({
    cache: { stale: { waitMs: 40 } },
    hosts: { entries: [{ name: 'a.corp.', address: '192.0.2.9' }] },
    forwards: [
      {
        to: [
          { address: '192.0.2.53', port: 53 },
          { address: '192.0.2.1', port: 853, tls: { serverName: 'dns.example' } },
        ],
      },
    ],
  });
});

test.each(
  [
    ['{}', /mode is missing.*Required, Preferred, Disabled/],
    ['{"mode": "Requird"}', /did you mean "Required"/],
    ['{"mode": "Required", "Mode": "Disabled"}', /mode is given twice/],
    ['{"mode": "Required", "__proto__": 1}', /unknown key/],
    ['{"mode": "Required"', /never closed/],
    ['{“mode”: “Required”}', /straight double quotes/],
    ['[1]', /a list is not an object/],
    ['', /empty/],
    [`{"a":${'['.repeat(100_000)}`, /nested more than 16/],
    [withZone('.', { forwardDestination: 'ClusterCoreDNS' }, 'vnetDNSOverrides'), /cannot go to ClusterCoreDNS/],
    [withZone('cluster.local', { forwardDestination: 'VnetDNS' }), /cannot go to VnetDNS/],
    [withZone('a', { protocol: 'ForceTCP', serveStale: 'Verify' }), /Verify cannot be combined with protocol ForceTCP/],
    [withZone('cluster.local', { serveStale: 'Verify' }), /this zone's default/],
    [withZone('a', { maxConcurent: 5 }), /did you mean "maxConcurrent"/],
    ...[-1, 1.5, '1,000', '1.000', '30s', true].map((value) => [
      withZone('a', { maxConcurrent: value }),
      /whole number/,
    ]),
    [withZone('a', { cacheDuration: '1h', cacheDurationInSeconds: 5 }), /repeats the setting/],
    [withZone('a', { serveStale: 'Immediate', staleAfterMilliseconds: 5 }), /no effect with serveStale Immediate/],
    [withZone('a', { forwardTo: ['dns.example'] }), /not a server address/],
    [withZone('a', { forwardTo: ['10.0.0.1'], forwardDestination: 'VnetDNS' }), /both say where/],
    [withZone('a', { hosts: { 'x.b': ['10.0.0.1'] } }), /outside the zone/],
    [withZone('.', { hosts: { 'x.cluster.local': ['10.0.0.1'] } }), /served by the zone cluster.local/],
    [withZone('*.a', {}), /not a valid zone name/],
    [withZone('a\x1b[2J', {}), /"a\\u\{1b\}\[2J" is not a valid zone name/],
    ['{"mode": "Required", "kubeDNSOverrides": {"a": {}, "A.": {}}}', /zone a is given twice/],
  ].map(([content, fault]) => ({ content, fault })),
)('refused: $fault', async ({ content, fault }) => {
  const { config, errors } = await validate(content);
  expect(config).toBeUndefined();
  expect(errors).toEqual([expect.stringMatching(fault)]);
  expect(errors[0]).toMatch(/^\/c\/file:1: error: .*\. Fix: ./);
});

test('every fault is named at once, at its line', async () => {
  const { errors } = await validate(
    CLEAN.replace('"Required"', '"On"').replace('"PreferUDP"', '"UDP"').replace('serveStale"', 'stale"'),
  );
  expect(errors.map((error) => error.split(':')[1])).toEqual(['2', '6', '12']);
});

test('the rules follow the cluster domain, and a zone below it goes to the cluster as in AKS', async () => {
  const options = { clusterDomain: 'orchard.internal.' };
  expect((await validate(withZone('cluster.local', { forwardDestination: 'VnetDNS' }), options)).errors).toEqual([]);
  const { zone, warnings } = await validate(
    withZone('svc.orchard.internal', { forwardDestination: 'VnetDNS' }),
    options,
  );
  expect([zone('svc.orchard.internal.').forwards[0].to, warnings.length]).toEqual([[{ kind: 'cluster' }], 1]);
});

test('resolv.conf: comments, our own address and the stub', () => {
  expect(parseResolvConf(readFixture('samples/dhcp-comments.resolv.conf'))).toMatchObject({
    searches: ['lab.pear.example'],
    nameservers: [{ address: '192.0.2.11' }, {}, {}],
  });
  const own = [{ address: '169.254.77.10', port: 53 }];
  const serversWith = (files) =>
    readNameservers(
      '/r',
      own,
      sourcesOf({ '/r': readFixture('samples/self-loop.resolv.conf'), ...files }).read,
    ).servers.map(({ address }) => address);
  expect(
    serversWith({ '/run/systemd/resolve/resolv.conf': 'nameserver 169.254.77.10\nnameserver 192.0.2.53' }),
  ).toEqual(['192.0.2.53']);
  expect(serversWith({})).toEqual(['127.0.0.53']);
});
