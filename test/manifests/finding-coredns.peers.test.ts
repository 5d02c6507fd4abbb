import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { pathOf, startApiServer } from '../../scripts/lab/api-server.js';
import { namespace, pod } from '../../scripts/lab/objects.js';
import { CLUSTER_FILE, fixture, repoPath } from '../support/fixtures.js';
import { CHART, objectsOf } from '../support/helm.js';
import { paste } from '../support/paste.js';
import { sharedLab } from '../support/servers.js';

// The chart and doctor each ask a real API server how CoreDNS is set up.

const lab = sharedLab();
let api = {};
beforeAll(async () => {
  api = await startApiServer(lab);
  await api.create(['kube-system', 'dns-system'].map((name) => namespace(name)));
});

async function plant(objects) {
  await api.create(objects);
  onTestFinished(() => Promise.all(objects.map((each) => api.send('DELETE', `${pathOf(each)}?gracePeriodSeconds=0`))));
}

/** Sets up kubeadm's CoreDNS, as `change` alters it. */
async function withCoreDns(change = () => {}) {
  const stock = objectsOf(readFileSync(fixture('stock/coredns.yaml'), 'utf8'));
  const { 'Deployment coredns': deployment, 'Service kube-dns': kubeDns, 'ConfigMap coredns': configMap } = stock;
  const { spec, metadata } = deployment.spec.template;
  const addLine = (line) => {
    configMap.data.Corefile = configMap.data.Corefile.replace('errors', line);
  };
  change({ deployment, spec, container: spec.containers[0], kubeDns, configMap, addLine });
  const running = pod('kube-system/coredns-1', '10.244.1.9', { labels: metadata.labels, spec });
  await plant([stock['ServiceAccount coredns'], deployment, kubeDns, configMap]);
  if (deployment.spec.replicas !== 0) await plant([running]);
}

const helm = (...args) => lab.attempt(['helm', '--kubeconfig', api.kubeconfig, ...args], { env: { HOME: lab.root } });
async function render(...args) {
  const { status, stdout, stderr } = await helm('template', 'neardns', CHART, '--dry-run=server', ...args);
  expect(status, stderr).toBe(0);
  return objectsOf(stdout);
}

const podOf = (object) => object.spec.template.spec;
const variableOf = (object, name) => podOf(object).containers[0].env.find((each) => each.name === name)?.value;
const WORKLOADS = ['DaemonSet node-local-dns', 'Deployment node-local-dns-resolver'];
const privatePathsOf = (objects) =>
  WORKLOADS.map((name) => variableOf(objects[name], 'NEARDNS_CLUSTER_COREFILE_PRIVATE'));

const anotherName = ({ spec, configMap }) => {
  configMap.metadata.name = 'ck-dns-coredns';
  spec.volumes[0].configMap.name = 'ck-dns-coredns';
};
const ownServers = ({ spec }) => Object.assign(spec, { dnsPolicy: 'None', dnsConfig: { nameservers: ['192.0.2.56'] } });
const privateVolume = ({ spec, container, addLine }) => {
  spec.volumes.push({ name: 'zones', secret: { secretName: 'zones' } });
  container.volumeMounts.push({ name: 'zones', mountPath: '/etc/coredns/custom' });
  addLine('import custom/*.override');
};
const stopped = ({ deployment }) => Object.assign(deployment.spec, { replicas: 0 });
const anotherPort = ({ kubeDns }) => {
  for (const port of kubeDns.spec.ports) port.targetPort = 8053;
};

describe('the chart', () => {
  test.each([
    ['nothing of its own', undefined, undefined],
    ['name servers of its own', ownServers, '/etc/resolv.conf'],
    ['a volume of its own', privateVolume, '/etc/coredns/custom'],
    ['no Corefile, as kube-dns has', ({ container }) => Object.assign(container, { args: [] }), '/'],
    [
      'a sidecar that takes its queries',
      ({ spec }) => spec.containers.push({ name: 'proxy', image: 'proxy', ports: [{ containerPort: 53 }] }),
      '/',
    ],
  ])('tells our pods when CoreDNS has %s', async (_, change, paths) => {
    await withCoreDns(change);
    expect(privatePathsOf(await render())).toEqual([paths, paths]);
  });

  test('mounts a ConfigMap of another name, with its keys, where CoreDNS has it', async () => {
    const items = [{ key: 'Corefile', path: 'main.conf' }];
    await withCoreDns((parts) => {
      anotherName(parts);
      parts.spec.volumes[0].configMap.items = items;
      parts.container.volumeMounts[0].mountPath = '/config';
      parts.container.args = ['-conf=/config/main.conf'];
    });
    const objects = await render();
    for (const name of [...WORKLOADS, 'Job node-local-dns-check']) {
      const { volumes, containers } = podOf(objects[name]);
      expect(variableOf(objects[name], 'NEARDNS_CLUSTER_COREFILE')).toBe('/config/main.conf');
      expect(containers[0].volumeMounts).toContainEqual({ name: 'coredns', mountPath: '/config', readOnly: true });
      expect(volumes).toContainEqual({
        name: 'coredns',
        projected: { sources: [{ configMap: { name: 'ck-dns-coredns', optional: true, items } }] },
      });
    }
  });

  test("leads our Service to CoreDNS's port, whatever its own Service is called", async () => {
    await withCoreDns((parts) => {
      anotherPort(parts);
      parts.kubeDns.metadata.name = 'coredns';
    });
    const { ports } = (await render())['Service node-local-dns-coredns'].spec;
    expect(ports.map(({ targetPort }) => targetPort)).toEqual([8053, 8053]);
  });

  test("in another namespace, gives the check a copy of CoreDNS's Corefile", async () => {
    await withCoreDns(({ addLine }) => addLine('whoami'));
    const objects = await render('-n', 'dns-system');
    const [{ configMap }] = podOf(objects['Job node-local-dns-check']).volumes[0].projected.sources;
    expect(objects[`ConfigMap ${configMap.name}`].data.Corefile).toContain('whoami');
    expect(JSON.stringify(objects[WORKLOADS[0]])).not.toContain(configMap.name);
  });

  test('finds it again at an upgrade that reuses the values', async () => {
    await withCoreDns();
    const release = ['neardns', CHART, '-n', 'kube-system', '--no-hooks'];
    expect((await helm('install', ...release)).status).toBe(0);
    onTestFinished(() => helm('uninstall', 'neardns', '-n', 'kube-system', '--no-hooks'));
    const patch = JSON.stringify({ spec: { template: { spec: { dnsPolicy: 'ClusterFirst' } } } });
    await lab.run([
      'kubectl',
      '--kubeconfig',
      api.kubeconfig,
      '-n',
      'kube-system',
      'patch',
      'deploy/coredns',
      '-p',
      patch,
    ]);
    expect(await helm('upgrade', ...release, '--reuse-values')).toMatchObject({ status: 0 });
    const { stdout } = await helm('get', 'manifest', 'neardns', '-n', 'kube-system');
    expect(privatePathsOf(objectsOf(stdout))).toEqual(['/etc/resolv.conf', '/etc/resolv.conf']);
  });

  test('refuses a CoreDNS that is scaled to zero, unless it is retired', async () => {
    await withCoreDns(stopped);
    expect((await helm('install', 'neardns', CHART)).stderr).toContain('scale it up');
    expect(privatePathsOf(await render('--set', 'resolver.behindKubeDns=true'))).toEqual([undefined, undefined]);
  });

  test('takes no shortcut with no cluster to ask, and refuses a cluster that has no DNS Service', async () => {
    expect(privatePathsOf(objectsOf((await helm('template', 'neardns', CHART)).stdout))).toEqual(['/', '/']);
    expect((await helm('install', 'neardns', CHART)).stderr).toContain('clusterCorefile.follow=false');
  });
});

describe('doctor', () => {
  const base = async () => loadAll(await lab.run(['kubectl', 'kustomize', repoPath('manifests')]));
  async function doctor() {
    const flags = [
      '--kubeconfig',
      api.kubeconfig,
      '--state-dir',
      join(lab.root, 'none'),
      '--only',
      'cluster',
      '--json',
    ];
    const { findings, passed } = JSON.parse((await lab.neardns(['doctor', ...flags])).stdout);
    return { findings: findings.filter(({ code }) => code.startsWith('core')), passed: passed.join('\n') };
  }

  test('says which names take which shortcut, and which line prevents one', async () => {
    await withCoreDns(({ addLine }) => addLine('k8s_gateway gw.example'));
    const { findings, passed } = await doctor();
    expect(findings).toEqual([]);
    expect(passed).toContain("shortcut to the cluster's records for cluster.local.");
    expect(passed).toContain("shortcut to the node's upstreams for . (/etc/coredns/Corefile:13)");
    expect(passed).toContain('no shortcut for gw.example. (/etc/coredns/Corefile:2: k8s_gateway: CoreDNS runs it)');
  });

  test.each([
    ['name servers of its own', ownServers, 'NEARDNS_CLUSTER_COREFILE_PRIVATE=/etc/resolv.conf'],
    ['a volume of its own', privateVolume, 'NEARDNS_CLUSTER_COREFILE_PRIVATE=/etc/coredns/custom'],
  ])('finds that the manifests do not know of %s, and that the chart does', async (_, change, fix) => {
    await withCoreDns(change);
    expect((await doctor()).findings).toMatchObject([{ code: 'corefile-unseen', fix: expect.stringContaining(fix) }]);
    const objects = loadAll((await helm('template', 'neardns', CHART, '--dry-run=server', '--no-hooks')).stdout);
    await plant(objects.filter((object) => ['DaemonSet', 'ConfigMap', 'Service'].includes(object?.kind)));
    expect((await doctor()).findings).toEqual([]);
  });

  test('says that a ConfigMap of another name leaves no shortcut, and still reads its lines', async () => {
    await withCoreDns((parts) => {
      anotherName(parts);
      parts.addLine('autopath @kubernetes');
    });
    const { findings, passed } = await doctor();
    expect(passed).toMatch(/^no shortcut for \. /m);
    expect(passed).not.toMatch(/^shortcut/m);
    expect(findings).toMatchObject([{ code: 'corefile-objection', fix: expect.stringContaining('accept={autopath}') }]);
    const accepting = ['--set', 'clusterCorefile.accept={autopath}', '--dry-run=server', '--no-hooks'];
    const objects = loadAll((await helm('template', 'neardns', CHART, ...accepting)).stdout);
    await plant(objects.filter((object) => ['DaemonSet', 'ConfigMap', 'Service'].includes(object?.kind)));
    expect((await doctor()).findings).toEqual([]);
  });

  test('finds that names are left to a CoreDNS that has no pod', async () => {
    await withCoreDns((parts) => {
      stopped(parts);
      parts.addLine('k8s_gateway gw.example');
    });
    await plant((await base()).filter(({ kind }) => ['DaemonSet', 'ConfigMap', 'Service'].includes(kind)));
    expect((await doctor()).findings).toMatchObject([{ code: 'coredns-absent' }]);
    await plant([pod('kube-system/coredns-2', '10.244.0.9', { labels: { 'k8s-app': 'kube-dns' } })]);
    expect((await doctor()).findings).toEqual([]);
  });

  test('finds that our Service leads to the wrong port, and its fix works when it is pasted', async () => {
    await withCoreDns(anotherPort);
    await plant((await base()).filter(({ metadata }) => metadata.name === 'node-local-dns-coredns'));
    const { findings } = await doctor();
    expect(findings).toMatchObject([{ code: 'coredns-port' }]);
    await paste(lab, findings);
    expect((await doctor()).findings).toEqual([]);
  });
});

describe('the check before an install', () => {
  const check = (command, line, ...flags) => {
    const Corefile = `. {\nkubernetes cluster.local\nforward . /etc/resolv.conf\n${line}\n}`;
    const own = command === 'agent' ? ['--cluster-dns', '127.0.0.1:1'] : ['--records', CLUSTER_FILE];
    const following = ['--cluster-corefile', lab.file('checked/Corefile', Corefile), '--upstream', '127.0.0.1:2'];
    return lab.neardns([command, '--dry-run', ...own, ...following, ...flags]);
  };

  test('refuses a view until it is accepted', async () => {
    const view = 'view inside {\nexpr true\n}';
    expect(await check('agent', view)).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/Corefile:4: view: /),
    });
    expect((await check('agent', view, '--cluster-corefile-accept', 'view')).status).toBe(0);
  });

  test.each(['k8s_gateway gw.example', 'rewrite name {$FROM} b.example', 'file /zones/lab.db lab.example'])(
    'refuses "%s" only where CoreDNS is retired',
    async (line) => {
      expect(await check('resolver', line, '--kube-dns', 'none')).toMatchObject({
        status: 1,
        stderr: expect.stringMatching(/Corefile:4: .*keep CoreDNS/),
      });
      expect((await check('resolver', line, '--kube-dns', '127.0.0.1:1')).status).toBe(0);
    },
  );
});
