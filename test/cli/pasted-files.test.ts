import { delimiter } from 'node:path';
import { describe, expect, test } from 'vitest';
import { slim } from '../../src/cluster/slim.js';
import { readPodDns } from '../../src/diagnose/pod-dns.js';
import { loadCredentials } from '../../src/kube/credentials.js';
import { readManifestFile } from '../../src/kube/manifest-file.js';
import { sharedLab } from '../support/servers.js';

// YAML files as people paste or type them. Each gives the clean file's result, or a message that names the cause.

const lab = sharedLab();
const POD = 'kind: Pod\nspec:\n  dnsPolicy: Default\n';
const KUBECONFIG = `current-context: lab
clusters:
- {name: lab, cluster: {server: "https://127.0.0.1:6443"}}
contexts:
- {name: lab, context: {cluster: lab, user: dev}}
`;

test.each([
  [`\`\`\`yaml\n${POD}\`\`\`\n`, /:1: .*Markdown fence/],
  [POD.replace('kind: ', 'kind:\u00a0'), /:1: .*no-break spaces/],
  [POD.replace('  ', '\u00a0\u00a0'), /:3: .*no-break spaces/],
  [POD.replace('Pod', 'pod'), /kind is "pod"/],
  [POD.replace('dnsPolicy', 'dnspolicy'), /spec.dnspolicy: unknown field. Fix: write dnsPolicy/],
  [POD.replace('dnsPolicy', 'dnsPolcy'), /spec.dnsPolcy: unknown field. Fix: write dnsPolicy/],
  [POD.replace('  dnsPolicy', 'dnsPolicy'), /refuse dnsPolicy: unknown field. Fix: move dnsPolicy into the pod's spec/],
  ['kind: Deployment\nspec: {dnsPolicy: None, template: {spec: {}}}', /spec.dnsPolicy: unknown field. Fix: move/],
  [`${POD}  containers: [{hostNetwork: true}]`, /spec.containers.hostNetwork: unknown field/],
  [`${POD}  searches: [lab]`, /move it into dnsConfig/],
  [`${POD}namespace: shop`, /move namespace into metadata/],
  [`${POD}metadata:\n  namespace: {{ .Release.Namespace }}`, /:5: .*a template in \{\{ \}\}/],
  [`${POD}metadata: {namespace: "a\\nnameserver 192.0.2.1"}`, /metadata.namespace: "a\\u\{a\}nameserver/],
  [`${POD}metadata: {namespace: no}`, /metadata.namespace: "false" .* in quotes/],
  [`${POD}  dnsConfig: {options: [{name: "a\\nnameserver 192.0.2.1"}]}`, /its line break/],
])('the pod %j is refused with its cause', (text, message) => {
  expect(() => readPodDns(lab.file('pod.yaml', text))).toThrow(message);
});

test('"yes" is true, as for kubectl', () => {
  expect(readPodDns(lab.file('pod.yaml', `${POD}  hostNetwork: yes\n`)).hostNetwork).toBe(true);
});

test('a no-break space inside a value is no fault', () => {
  expect(readPodDns(lab.file('pod.yaml', `${POD}note: |\n  \u00a0a\u00a0b\n`)).policy).toBe('Default');
});

test.each([
  ['"false"', 0],
  ['no', 0],
  ['yes', 1],
  ['null', 1],
  ['maybe', 'conditions.ready is not valid: "maybe", so it is ignored'],
])('an endpoint with "ready: %s" gives %j', (ready, expected) => {
  const text = `kind: EndpointSlice
metadata: {name: web, labels: {kubernetes.io/service-name: web}}
endpoints: [{addresses: [10.244.0.6], conditions: {ready: ${ready}}}]`;
  const [{ kind, value }] = readManifestFile(lab.file('slice.yaml', text));
  const { object, fault } = slim(kind, value, { labels: [], namespaceLabels: [] });
  expect(fault ?? object.endpoints.length).toBe(expected);
});

describe('a kubeconfig', () => {
  const load = (...texts) =>
    loadCredentials({ kubeconfig: texts.map((text, index) => lab.file(`config-${index}`, text)).join(delimiter) });

  test('is read beside an empty file, and with an incomplete context that is not chosen', async () => {
    const config = await load('', '# Nothing yet\n', `${KUBECONFIG}- {name: old, context: {cluster: ""}}\n`);
    expect(config.cluster.server).toBe('https://127.0.0.1:6443');
  });

  test('may leave the scheme out, which means HTTP', async () => {
    expect((await load(KUBECONFIG.replace('https://', ''))).cluster.server).toBe('http://127.0.0.1:6443');
  });

  test.each([
    ['', /has no context that names a cluster/],
    ['a secret', /kubeconfig: it has no keys such as "clusters"$/],
    [`// Exported\n${KUBECONFIG}`, /:1 .*comment starts with "#"/],
    [`\`\`\`\n${KUBECONFIG}`, /:1 is not a usable kubeconfig: a Markdown fence/],
    [KUBECONFIG.replace('context: lab', 'context: lba'), /no context "lba"; did you mean "lab"/],
    [KUBECONFIG.replace('https://', 'ftp://'), /the cluster "lab" needs a server/],
  ])('%j is refused with its cause', (text, message) => expect(load(text)).rejects.toThrow(message));
});
