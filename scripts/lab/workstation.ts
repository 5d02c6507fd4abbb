// The cluster of docs/tutorial.md, and the operator's machine beside it.
import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { commandLine } from '../../src/diagnose/doctor/shell.js';
import { ROOT } from '../setup.mjs';
import { IMAGES } from './images.js';
import { SECOND_NODE, startKubernetes } from './kubernetes.js';
import { Host, type Lab } from './lab.js';
import { ADDRESS } from './netns.js';

/** The nodes hold the image under the name that the docs use, so that their commands work as they are written. */
const DOCUMENTED_IMAGE = IMAGES.neardns.replace('localhost', 'registry.example');

const OUTSIDE_ZONE = `. 3600 IN SOA ns.lab.test. hostmaster.lab.test. 1 7200 1800 86400 60
. 3600 IN NS ns.lab.test.
ns.lab.test. 3600 IN A ${ADDRESS.outside}
example.com. 300 IN A 192.0.2.80
*.example.com. 300 IN A 192.0.2.80
`;

const KILL_AGENT = `id=$(kubectl get pods --all-namespaces -l k8s-app=node-local-dns --field-selector "spec.nodeName=$1" \\
  -o 'jsonpath={.items[*].status.containerStatuses[0].containerID}')
[ -n "$id" ] || { echo 'Usage: kill-agent NODE, for a node that has an agent' >&2; exit 2; }
exec on-node "$1" ctr -n k8s.io tasks kill -s SIGKILL "\${id##*/}"`;

function onNodeScript(nodes: readonly { name: string; node: Host }[]): string {
  const cases = nodes.map(({ name, node }) => `  ${name}:?*) shift; exec ${commandLine(...node.prefix)} "$@" ;;\n`);
  const usage = `Usage: on-node ${nodes.map(({ name }) => name).join('|')} COMMAND...`;
  return `case $1:$2 in\n${cases.join('')}esac\necho '${usage}' >&2\nexit 2`;
}

/** Starts the cluster with CoreDNS and the pod `client`. Programs on the returned host have its kubeconfig, and an empty home. */
export async function startWorkstation(lab: Lab, archives: string[]): Promise<Host> {
  const { nodes, laptop, kubectl } = await startKubernetes(lab, {
    proxyMode: 'nftables',
    secondNode: true,
    archives,
    outsideZone: OUTSIDE_ZONE,
    clusterDns: ADDRESS.kubeDns,
  });
  if (!laptop) throw new Error('a cluster of two nodes has a laptop');
  for (const { node } of nodes)
    await node.run(['ctr', '-n', 'k8s.io', 'images', 'tag', IMAGES.neardns, DOCUMENTED_IMAGE]);
  await kubectl(['apply', '-f', join(ROOT, 'test/fixtures/stock/coredns.yaml')]);
  const idle = ['busybox', 'sh', '-c', 'busybox --install -s /bin && exec sleep inf'];
  const spec = JSON.stringify({ spec: { nodeName: SECOND_NODE, terminationGracePeriodSeconds: 0 } });
  await kubectl(['run', 'client', '--image', IMAGES.client, '--overrides', spec, '--command', '--', ...idle]);
  await kubectl(['wait', '--for=condition=Ready', 'pod/client', '--timeout=5m']);
  await kubectl(['-n', 'kube-system', 'rollout', 'status', 'deployment/coredns', '--timeout=5m']);

  const [home, programs] = [lab.directory(), lab.linkCommands()];
  for (const [name, script] of Object.entries({ 'on-node': onNodeScript(nodes), 'kill-agent': KILL_AGENT }))
    writeFileSync(join(programs, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  const variables = {
    HOME: home,
    PATH: programs + delimiter + process.env.PATH,
    KUBECONFIG: laptop.kubeconfig,
    NEARDNS_STATE_DIR: home,
    NO_PROXY: '*',
  };
  return new Host(lab, [...laptop.prefix, 'env', ...Object.entries(variables).map((pair) => pair.join('='))]);
}
