import { readdirSync, readFileSync } from 'node:fs';
import { loadAll } from 'js-yaml';
import { expect, test } from 'vitest';
import { builtInAgentFile } from '../../src/config/defaults.js';
import { validate } from '../support/configs.js';
import { repoPath } from '../support/fixtures.js';
import { sharedLab } from '../support/servers.js';

const lab = sharedLab();
const CHART = repoPath('manifests/chart');

/** By kind and name, without the differences that mean nothing to Kubernetes. */
function objectsOf(yaml) {
  const objects = loadAll(yaml).filter(Boolean);
  for (const { data, spec } of objects) {
    if (data?.['localdnsconfig.json']) data['localdnsconfig.json'] = JSON.parse(data['localdnsconfig.json']);
    for (const { env } of spec?.template?.spec.containers ?? []) env?.sort((a, b) => a.name.localeCompare(b.name));
  }
  return Object.fromEntries(objects.map((object) => [`${object.kind} ${object.metadata.name}`, object]));
}

const kustomized = async (path) => objectsOf(await lab.run(['kubectl', 'kustomize', repoPath(path)]));
const templated = async (...args) => objectsOf(await lab.run(['helm', 'template', 'neardns', CHART, ...args]));

test('the chart renders the base, whose configuration is the built-in one and whose image is this version', async () => {
  const base = await kustomized('manifests');
  expect(await templated()).toEqual(base);
  expect(base['ConfigMap node-local-dns-config'].data['localdnsconfig.json']).toEqual(
    builtInAgentFile('cluster.local.'),
  );
  const { version } = JSON.parse(readFileSync(repoPath('package.json'), 'utf8'));
  expect(base['DaemonSet node-local-dns'].spec.template.spec.containers[0].image).toBe(`localhost/neardns:${version}`);
});

test.each(readdirSync(repoPath('manifests/overlays')))(
  'the chart renders the overlay %s, and the agent accepts its settings',
  async (name) => {
    const overlay = await kustomized(`manifests/overlays/${name}`);
    expect(await templated('--values', repoPath(`manifests/overlays/${name}/values.yaml`))).toEqual(overlay);
    const services = {
      KUBE_DNS_SERVICE_HOST: '10.96.0.10',
      NODE_LOCAL_DNS_RESOLVER_SERVICE_HOST: '10.96.0.53',
      NODE_LOCAL_DNS_RESOLVER_V6_SERVICE_HOST: 'fd00:96::53',
    };
    const { env } = overlay['DaemonSet node-local-dns'].spec.template.spec.containers[0];
    const expanded = Object.fromEntries(
      env.map((entry) => [entry.name, entry.value.replace(/\$\((\w+)\)/g, (_, variable) => services[variable])]),
    );
    const flags = [
      '--config',
      repoPath('manifests/base/agent/localdnsconfig.json'),
      '--upstream',
      '192.0.2.53,2001:db8::53',
    ];
    const { status, output } = await lab.neardns(['agent', '--dry-run', ...flags], {
      env: { ...services, ...expanded },
    });
    expect([status, output]).toEqual([0, expect.not.stringContaining('cannot fail open')]);
  },
);

test("the chart's other values", async () => {
  const objects = await templated(
    '--set',
    'clusterDomain=orchard.internal,agent.mode=Disabled',
    '--set-literal',
    'resolver.corefile=. { kubernetes a { pods verified } }',
  );
  const { config } = await validate(
    JSON.stringify(objects['ConfigMap node-local-dns-config'].data['localdnsconfig.json']),
    { clusterDomain: 'orchard.internal.' },
  );
  expect([config.mode, objects['ClusterRole node-local-dns-resolver'].rules[0].resources]).toEqual([
    'Disabled',
    ['namespaces', 'services', 'pods'],
  ]);
});

test.each([
  'clusterDns=coredns',
  'resolver.replicas=1',
  'agent.clusterListen={a;b}',
  'clusterDNS=coredns,agent.holdKubeDnsIP=true',
])('the chart refuses %s', async (value) => {
  expect((await lab.attempt(['helm', 'template', 'neardns', CHART, '--set', value])).status).toBe(1);
});
