import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ADDRESS, startNsd } from '../../scripts/lab/netns.js';
import { service } from '../../scripts/lab/objects.js';
import { fixture, OUTSIDE_ZONE } from '../support/fixtures.js';
import { CHART, objectsOf } from '../support/helm.js';
import { AGENTS, realCluster, SYSTEM, withNameserver } from '../support/real-cluster.js';

const scene = realCluster({ proxyMode: 'nftables' });
const { cluster, helm, tryHelm, exec, inAgent, rolledOut, eventually } = scene;

const OWN_SERVER = '192.0.2.56';
const COREFILE = `.:8053 {
  ready
  health
  kubernetes cluster.local {
    ttl 7
  }
  forward . /etc/resolv.conf
}
apps.example:8053 {
  template IN A {
    answer "{{ .Name }} 1 IN A {$APPS}"
  }
}
private.example:8053 {
  hosts /etc/coredns/private/hosts
}
me.example:8053 {
  whoami
}
`;
const NAMES = {
  'hello.default.svc.cluster.local.': '10.96.7.7',
  'n$round-$count.own.example.': '10.1.0.5',
  'n$round-$count.apps.example.': '10.1.0.6',
  'db.private.example.': '10.1.0.7',
};

/** This CoreDNS has another ConfigMap and port than kubeadm's, and name servers, a variable and a volume of its own. */
function unusualCoreDns() {
  const objects = objectsOf(readFileSync(fixture('stock/coredns.yaml'), 'utf8'));
  const { spec } = objects['Deployment coredns'].spec.template;
  const metadata = (name) => ({ name, namespace: 'kube-system' });
  Object.assign(objects['ConfigMap coredns'], { metadata: metadata('dns-settings'), data: { Corefile: COREFILE } });
  for (const port of objects['Service kube-dns'].spec.ports.slice(0, 2)) port.targetPort = 8053;
  Object.assign(spec, { dnsPolicy: 'None', dnsConfig: { nameservers: [OWN_SERVER] } });
  spec.volumes[0].configMap.name = 'dns-settings';
  spec.volumes.push({ name: 'private', secret: { secretName: 'hosts' } });
  spec.containers[0].volumeMounts.push({ name: 'private', mountPath: '/etc/coredns/private' });
  spec.containers[0].env = [{ name: 'APPS', value: '10.1.0.6' }];
  const stringData = { hosts: '10.1.0.7 db.private.example\n' };
  return [...Object.values(objects), { apiVersion: 'v1', kind: 'Secret', metadata: metadata('hosts'), stringData }];
}

test('the chart changes no answer of an unusual CoreDNS, and wants a line that depends on the client accepted', async () => {
  cluster.network.ip(`address add ${OWN_SERVER}/24 dev eth0`);
  await startNsd(cluster.network, `${OUTSIDE_ZONE}*.own.example. 60 IN A 10.1.0.5\n`, [OWN_SERVER]);
  await scene.apply([...unusualCoreDns(), service('default/hello', '10.96.7.7')]);
  await Promise.all([rolledOut('deployment/coredns'), scene.startPods({ client: withNameserver(ADDRESS.kubeDns) })]);
  await eventually('CoreDNS', () => exec('client', 'lookup-glibc', 'db.private.example.'));

  const install = ['upgrade', '--install', 'neardns', CHART, ...SYSTEM, '--set', 'agent.holdKubeDnsIP=true'];
  expect((await tryHelm(...install)).output).toMatch(/Corefile:18: whoami: .*clusterCorefile.accept=\{whoami\}/);
  await scene.keepAsking('client', NAMES, async (someMore) => {
    await helm(...install, '--set', 'clusterCorefile.accept={whoami}');
    await Promise.all([rolledOut('daemonset/node-local-dns'), rolledOut('deployment/node-local-dns-resolver')]);
    await someMore();
    const { stdout } = await inAgent('neardns', 'status');
    expect(stdout).toMatch(/Shortcuts\n +cluster\.local\. +to the cluster's records +from \S+Corefile:4\n\n/);
    expect(stdout).toContain("Corefile:7: forward: CoreDNS's name servers may not be the node's");
    await scene.killContainerOf(AGENTS);
  });
  const flags = ['--only', 'cluster', '--kubeconfig', cluster.kubeconfig, '--json'];
  const { findings } = JSON.parse((await cluster.network.neardns(['doctor', ...flags])).stdout);
  expect(findings.filter(({ code }) => code.startsWith('core'))).toEqual([]);
});
