import { readdirSync, readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { expect, test } from 'vitest';
import { builtInAgentFile } from '../../src/config/defaults.js';
import { repoPath } from '../support/fixtures.js';
import { CHART, dryRunOf, objectsOf } from '../support/helm.js';
import { sharedLab } from '../support/servers.js';

// These tests keep the manifests and the chart from drifting apart.

const lab = sharedLab();
const { version } = JSON.parse(readFileSync(repoPath('package.json'), 'utf8'));

/** The chart alone adds these. */
const HELM_LABELS = Object.entries({
  'app.kubernetes.io/name': 'node-local-dns',
  'app.kubernetes.io/instance': 'neardns',
  'app.kubernetes.io/part-of': 'neardns',
  'app.kubernetes.io/version': version,
  'app.kubernetes.io/managed-by': 'Helm',
  'helm.sh/chart': `neardns-${version}`,
});

/** Leaves out Helm's labels, and the order of variables. */
function comparable(yaml) {
  const objects = objectsOf(yaml);
  for (const { metadata, spec } of Object.values(objects)) {
    metadata.labels ??= {};
    for (const labels of [metadata.labels, spec?.template?.metadata.labels ?? {}]) {
      for (const [key, value] of HELM_LABELS) if (labels[key] === value) delete labels[key];
    }
    for (const { env } of spec?.template?.spec.containers ?? []) env?.sort((a, b) => a.name.localeCompare(b.name));
  }
  return objects;
}

const kustomized = async (path) => comparable(await lab.run(['kubectl', 'kustomize', repoPath(path)]));
/** The manifests assume the usual CoreDNS, which the chart must be told of when it has no cluster to ask. */
const USUAL = ['--set-json', 'clusterCorefile.privatePaths=[]'];
const templated = async (...args) =>
  comparable(await lab.run(['helm', 'template', 'neardns', CHART, '--no-hooks', ...USUAL, ...args]));

test('the chart renders the base, whose configuration is the built-in one and whose image is this version', async () => {
  const base = await kustomized('manifests');
  expect(await templated()).toEqual(base);
  expect(base['ConfigMap node-local-dns-config'].data['localdnsconfig.json']).toEqual(
    builtInAgentFile('cluster.local.'),
  );
  expect(base['DaemonSet node-local-dns'].spec.template.spec.containers[0].image).toBe(`localhost/neardns:${version}`);
});

test.each(readdirSync(repoPath('manifests/overlays')))(
  'the chart renders the overlay %s, and the agent accepts its settings',
  async (name) => {
    const overlay = await kustomized(`manifests/overlays/${name}`);
    expect(await templated('--values', repoPath(`manifests/overlays/${name}/values.yaml`))).toEqual(overlay);
    // Agents find the pods of cluster DNS through a headless Service that is named after its own.
    const pods = /coredns|embedded/.test(name) ? 'kube-dns-pods' : 'node-local-dns-resolver-pods';
    expect(overlay[`Service ${pods}`].spec.clusterIP).toBe('None');
    const { status, output } = await dryRunOf(
      lab,
      overlay['DaemonSet node-local-dns'].spec.template.spec.containers[0],
      overlay['ConfigMap node-local-dns-config'].data['localdnsconfig.json'],
      {
        KUBE_DNS_SERVICE_HOST: '10.96.0.10',
        NODE_LOCAL_DNS_RESOLVER_SERVICE_HOST: '10.96.0.53',
        NODE_LOCAL_DNS_RESOLVER_V6_SERVICE_HOST: 'fd00:96::53',
      },
    );
    expect([status, output]).toEqual([0, expect.not.stringContaining('cannot fail open')]);
  },
);

test('a stopped resolver answers until well after its readiness probe has failed, and then has time to exit', async () => {
  const { spec } = (await kustomized('manifests'))['Deployment node-local-dns-resolver'].spec.template;
  const [{ env, readinessProbe }] = spec.containers;
  const lameduck = Number(/^(\d+)s$/.exec(env.find(({ name }) => name === 'NEARDNS_LAMEDUCK').value)[1]);
  // The fallbacks are Kubernetes's defaults.
  const unreadyAfter = readinessProbe.periodSeconds * (readinessProbe.failureThreshold ?? 3);
  expect(lameduck - unreadyAfter).toBeGreaterThanOrEqual(5);
  expect((spec.terminationGracePeriodSeconds ?? 30) - lameduck).toBeGreaterThan(10);
});

test("the chart's teardown is the uninstall job, in place of the agent", async () => {
  const {
    'DaemonSet node-local-dns': _,
    'ServiceAccount node-local-dns': __,
    ...staying
  } = await kustomized('manifests');
  expect(await templated('--set', 'teardown=true')).toEqual({
    ...staying,
    ...(await kustomized('manifests/uninstall')),
  });
});

test('the chart ships the monitors, the alerts and the dashboard of manifests/monitoring', async () => {
  const read = (name) => readFileSync(repoPath(`manifests/monitoring/${name}`), 'utf8');
  const url = 'https://wiki.example/runbook';
  const values = 'monitoring.podMonitors.enabled=true,monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true';
  const objects = await templated('--set', `${values},monitoring.alerts.runbookUrl=${url}`);
  expect(objects).toMatchObject(comparable(read('pod-monitors.yaml')));
  expect(objects['ConfigMap node-local-dns-dashboard']).toMatchObject({
    metadata: { labels: { grafana_dashboard: '1' } },
    data: { 'neardns.json': read('dashboard.json') },
  });
  const alerts = read('alerts.yaml').replaceAll('docs/runbook.md#', `${url}#`);
  // The file must guess the DaemonSet's name, which the chart knows.
  const guess = '.*(node-local-dns|neardns).*';
  expect(alerts).toContain(guess);
  expect(objects['PrometheusRule node-local-dns'].spec).toEqual(
    load(alerts.replaceAll(guess, 'node-local-dns(-pool-.+)?')),
  );
});

test('docs/helm.md names every value', () => {
  const page = readFileSync(repoPath('docs/helm.md'), 'utf8');
  const keys = Object.entries(load(readFileSync(`${CHART}/values.yaml`, 'utf8'))).flatMap(([key, value]) =>
    value?.constructor === Object ? [key, ...Object.keys(value)] : [key],
  );
  expect(keys.filter((key) => !new RegExp(`[\`.]${key}[\`.]`).test(page))).toEqual([]);
});
