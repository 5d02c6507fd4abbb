import { describe, expect, test } from 'vitest';
import { parseConfigMaps } from '../../src/config/config-map.js';
import { formatDiagnostic } from '../../src/config/diagnostics.js';
import { sourcesOf, validate } from '../support/configs.js';

const root = (...lines) => `. {\n${lines.join('\n')}\n}\n`;
const withZones = (kubeDNSOverrides) => JSON.stringify({ mode: 'Required', kubeDNSOverrides });
const SOA = '@ 60 SOA ns hostmaster 1 2 3 4 5\n';

test.each([
  [root('cache 5m'), /:2: .*"5m" is read as a zone's name, though it looks like a duration.*: 300$/],
  [root('cache 30 1h30m'), /"1h30m" .* a duration/],
  [root('cache example.org 30'), /"30" .* a number/],
  [root('cache 30 prefetch'), /the option prefetch is read as a zone's name/],
  [root('kubernetes cluster.local fallthrough'), /the option fallthrough is read as a zone's name/],
  [root('acl block'), /the option block is read/],
  [root('forward 192.0.2.1 192.0.2.2'), /"192.0.2.1" .* an address/],
  [root('kubernetes cluster.local 10.96/12'), /"10.96\/12" .* a network/],
  ['example.org.53 {\nwhoami\n}\n', /"example.org.53" .* a port/],
  ['example.org 53 {\nwhoami\n}\n', /:1: .*"53" .* a number/],
  ['192.0.2.1:53 {\nwhoami\n}\n', /"192.0.2.1" .* an address/],
])('validate refuses %j, and a server runs it as CoreDNS does, with a warning', async (text, message) => {
  expect((await validate(text)).errors).toEqual([expect.stringMatching(message)]);
  expect(await validate(text, { offline: false })).toMatchObject({
    errors: [],
    warnings: [expect.stringMatching(message)],
  });
});

test.each([
  [`Ours:\n\`\`\`json\n${withZones({})}\n\`\`\`\n`, /:2: .*Markdown fence/],
  [`\`\`\`\n${root('whoami')}\`\`\`\n`, /:1: .*Markdown fence/],
  ['apiVersion: v1\nkind: ConfigMap\n', /a Kubernetes object, not a configuration/],
  ['mode: Required\nkubeDNSOverrides:\n', /it is YAML/],
  [`Corefile: |\n${root('whoami')}`, /a ConfigMap's key is left/],
  [withZones({ '10.0.0.0/33': {} }), /not a valid zone name/],
  [withZones({ '10.0.0.0/8': {}, '10.in-addr.arpa': {} }), /10.in-addr.arpa is given twice/],
])('%j is refused with its cause alone', async (text, message) => {
  expect((await validate(text)).errors).toEqual([expect.stringMatching(message)]);
});

test('a network in JSON stands for its reverse zones, and $schema is no setting', async () => {
  const settings = { forwardTo: '192.0.2.1' };
  const { config } = await validate(withZones({ '10.0.0.0/8': settings, '172.16.0.0/15': settings }));
  const names = Object.fromEntries(['10', '16.172', '17.172'].map((part) => [`${part}.in-addr.arpa`, settings]));
  const localDNSProfile = JSON.parse(withZones(names));
  for (const file of [localDNSProfile, { localDNSProfile }])
    expect((await validate(JSON.stringify({ $schema: './schema.json', ...file }))).config).toEqual(config);
  expect((await validate(withZones({ '10.0.0.1': {} }))).warnings).toEqual([expect.stringContaining('an address')]);
});

test.each([
  ['www CNAME db\nwww A 192.0.2.1', /:3: .*A record of www.lab. is hidden by the CNAME on line 2/],
  ['www CNAME db\nwww CNAME web', /:3: .*hidden by the CNAME on line 2/],
  ['sub NS ns.sub\nns.sub A 192.0.2.53\ndb.sub A 192.0.2.1', /:4: .*hidden by the delegation on line 2/],
  [SOA.replace('1 2', '7 2'), /:2: .*replaces an earlier one/],
])('in a zone file, %j gets a warning', async (records, message) => {
  const { warnings } = await validate(root('file /db lab'), { files: { '/db': SOA + records } });
  expect(warnings).toEqual([expect.stringMatching(message)]);
});

describe('a ConfigMap', () => {
  const indented = (text) => text.replace(/^(?=.)/gm, '    ');
  const configMap = (data) => `apiVersion: v1\ndata:\n${data}kind: ConfigMap\nmetadata:\n  name: coredns\n`;
  async function read(text) {
    const options = { clusterDomain: 'cluster.local.', sources: sourcesOf({}), offline: true };
    const parts = await parseConfigMaps(text, 'cm.yaml', options);
    const faults = parts.flatMap(({ diagnostics }) => diagnostics.filter(({ severity }) => severity !== 'notice'));
    return { configs: parts.map(({ config }) => config), faults: faults.map(formatDiagnostic) };
  }

  test('gives the configuration that its key holds, in each form that kubectl prints', async () => {
    const Corefile = root('cache 30', 'forward . 192.0.2.1');
    const object = { apiVersion: 'v1', kind: 'ConfigMap', data: { Corefile, notes: 'unread' } };
    for (const text of [
      configMap(`  Corefile: |\n${indented(Corefile)}`),
      configMap(`  Corefile: ${JSON.stringify(Corefile)}\n`),
      JSON.stringify({ kind: 'List', items: [{ kind: 'Service' }, object] }, undefined, 4),
    ])
      expect(await read(text)).toEqual({ configs: [(await validate(Corefile)).config], faults: [] });
  });

  test('has its faults placed in the YAML, also those of a file beside the Corefile', async () => {
    const data = `  Corefile: |\n${indented(root('cahce', 'file /etc/coredns/lab.db lab'))}  lab.db: "www A oops"\n`;
    expect((await read(configMap(data))).faults).toEqual([
      expect.stringMatching(/^cm.yaml:5: error: cahce/),
      expect.stringMatching(/^cm.yaml \(lab.db\):1: error: /),
    ]);
  });

  test.each([
    [configMap('  corefile: x\n'), /no key of a configuration, only: "corefile"/],
    ['apiVersion: v1\nkind: Service\n', /no ConfigMap.*"Service".*--records/],
    ['apiVersion: v1\nkind: Configmap\n', /no ConfigMap, only these kinds: "Configmap"/],
    ['apiVersion: v1\ndata: [\n', /not valid YAML/],
  ])('%j is refused with its cause', async (text, message) => {
    expect(await read(text)).toEqual({ configs: [undefined], faults: [expect.stringMatching(message)] });
  });
});
