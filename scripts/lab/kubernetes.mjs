// A real single-node Kubernetes, with running pods, in private namespaces. It needs root and cgroup v1.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { joining, makeCgroups } from './cgroups.mjs';
import { IMAGES } from './images.mjs';
import { Place, until } from './lab.mjs';
import { ADDRESS, Namespace, startNsd } from './netns.mjs';

export const NODE_IP = '192.0.2.10';
const POD_RANGE = '10.244.0.0/24';

async function makeNode(lab, state) {
  const network = new Namespace(lab, 'k8s');
  network.ip(
    'link add eth0 type veth peer name eth0-peer',
    `address add ${NODE_IP}/24 dev eth0`,
    `address add ${ADDRESS.outside}/24 dev eth0`,
    'link set eth0 up',
    'link set eth0-peer up',
    'route add default dev eth0',
  );
  network.setResolvConf(`nameserver ${ADDRESS.outside}\n`);
  await network.run(['sysctl', '-qw', 'net.ipv4.ip_forward=1', 'net.bridge.bridge-nf-call-iptables=1']);
  const groups = makeCgroups(lab, { children: ['node', 'pods'] });
  const unshare = [
    'unshare',
    '--mount',
    '--pid',
    '--fork',
    '--kill-child',
    '--mount-proc',
    '--uts',
    '--ipc',
    '--cgroup',
  ];
  const script = fileURLToPath(new URL('node-init.sh', import.meta.url));
  const outer = await new Place(lab, [...joining(groups), ...network.prefix])
    .start([...unshare, 'bash', script, state])
    .waitFor(/ready/);
  const init = readFileSync(`/proc/${outer.pid}/task/${outer.pid}/children`, 'utf8').trim();
  const node = new Place(lab, [
    ...joining(groups.map((path) => join(path, 'node'))),
    'nsenter',
    '-t',
    init,
    '-m',
    '-n',
    '-p',
    '-u',
    '-i',
    '-C',
  ]);
  return { network, node };
}

/** One authority, and one certificate that serves every component. */
async function makeCertificates(lab, state) {
  const [ca, caKey, certificate, key] = ['ca.crt', 'ca.key', 'lab.crt', 'lab.key'].map((name) => join(state, name));
  const request = ['openssl', 'req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-days', 2];
  await lab.run([...request, '-subj', '/CN=lab-ca', '-keyout', caKey, '-out', ca]);
  const names = `subjectAltName=IP:127.0.0.1,IP:${NODE_IP},IP:10.96.0.1,DNS:kubernetes.default.svc`;
  await lab.run([
    ...request,
    '-subj',
    '/O=system:masters/CN=lab',
    '-CA',
    ca,
    '-CAkey',
    caKey,
    '-keyout',
    key,
    '-out',
    certificate,
    '-addext',
    'basicConstraints=CA:FALSE',
    '-addext',
    names,
  ]);
  return { ca, certificate, key };
}

function writeConfigs(lab, state, { ca, certificate, key }, proxyMode) {
  const file = (name, content) => lab.file(join(state, name), content);
  const kubeconfig = file('kubeconfig', {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'lab',
    contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab' } }],
    clusters: [{ name: 'lab', cluster: { server: 'https://127.0.0.1:6443', 'certificate-authority': ca } }],
    users: [{ name: 'lab', user: { 'client-certificate': certificate, 'client-key': key } }],
  });
  const ipam = { type: 'host-local', ranges: [[{ subnet: POD_RANGE }]] };
  file('cni/10-lab.conflist', {
    cniVersion: '1.0.0',
    name: 'lab',
    plugins: [{ type: 'bridge', bridge: 'cni0', isDefaultGateway: true, hairpinMode: true, ipam }],
  });
  const containerd = file(
    'containerd.toml',
    `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "${IMAGES.pause}"
  restrict_oom_score_adj = true
  disable_apparmor = true
  cni = { bin_dir = "/usr/lib/cni", conf_dir = "${state}/cni" }
`,
  );
  const kubelet = file('kubelet.json', {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    containerRuntimeEndpoint: 'unix:///run/containerd/containerd.sock',
    authentication: { x509: { clientCAFile: ca } },
    tlsCertFile: certificate,
    tlsPrivateKeyFile: key,
    cgroupDriver: 'cgroupfs',
    cgroupRoot: '/pods',
    oomScoreAdj: 0,
    failSwapOn: false,
    clusterDNS: [ADDRESS.clusterListener],
    clusterDomain: 'cluster.local',
    volumePluginDir: '/var/lib/kubelet/volumeplugins',
    imageGCHighThresholdPercent: 100,
    evictionHard: { 'memory.available': '100Mi' },
  });
  // The zeros keep kube-proxy from changing machine-wide conntrack settings.
  const conntrack = { maxPerCore: 0, tcpEstablishedTimeout: '0s', tcpCloseWaitTimeout: '0s' };
  const proxy = file('kube-proxy.json', {
    apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
    kind: 'KubeProxyConfiguration',
    mode: proxyMode,
    clientConnection: { kubeconfig },
    clusterCIDR: POD_RANGE,
    oomScoreAdj: 0,
    conntrack,
  });
  return { kubeconfig, containerd, kubelet, proxy };
}

/** Kubelet's `clusterDNS` is the agent's address, and nsd serves `outsideZone` as the node's upstream. */
export async function startKubernetes(lab, { proxyMode, archives, outsideZone }) {
  const state = lab.directory();
  const { network, node } = await makeNode(lab, state);
  const { ca, certificate, key } = await makeCertificates(lab, state);
  const configs = writeConfigs(lab, state, { ca, certificate, key }, proxyMode);
  const { kubeconfig } = configs;
  const command = (args) => ['kubectl', '--kubeconfig', kubeconfig, '--cache-dir', join(state, 'kubectl'), ...args];
  const kubectl = (args, input) => node.run(command(args), { input });

  const etcd = 'http://127.0.0.1:2379';
  node.start([
    'etcd',
    '--data-dir',
    join(state, 'etcd'),
    '--unsafe-no-fsync',
    '--listen-client-urls',
    etcd,
    '--advertise-client-urls',
    etcd,
    '--listen-peer-urls',
    'http://127.0.0.1:2380',
  ]);
  node.start([
    'kube-apiserver',
    '--etcd-servers',
    etcd,
    '--advertise-address',
    NODE_IP,
    '--service-cluster-ip-range',
    '10.96.0.0/16',
    '--authorization-mode',
    'RBAC',
    '--tls-cert-file',
    certificate,
    '--tls-private-key-file',
    key,
    '--client-ca-file',
    ca,
    '--allow-privileged',
    '--service-account-issuer',
    'https://kubernetes.default.svc',
    '--service-account-key-file',
    key,
    '--service-account-signing-key-file',
    key,
    '--kubelet-client-certificate',
    certificate,
    '--kubelet-client-key',
    key,
    '--kubelet-preferred-address-types',
    'InternalIP',
  ]);
  await node.start(['containerd', '--config', configs.containerd]).waitFor(/successfully booted/);
  await startNsd(network, outsideZone, [ADDRESS.outside]);
  for (const archive of archives) await node.run(['ctr', '-n', 'k8s.io', 'images', 'import', archive]);
  await until('the API server', () => kubectl(['get', '--raw', '/readyz']), 90_000, 250);

  const controller = ['--kubeconfig', kubeconfig, '--leader-elect=false', '--secure-port', 0];
  node.start([
    'kube-controller-manager',
    ...controller,
    '--service-account-private-key-file',
    key,
    '--root-ca-file',
    ca,
    '--flex-volume-plugin-dir',
    '/var/lib/kubelet/volumeplugins',
  ]);
  node.start(['kube-scheduler', ...controller]);
  const kubelet = node.start([
    'kubelet',
    '--kubeconfig',
    kubeconfig,
    '--config',
    configs.kubelet,
    '--node-ip',
    NODE_IP,
  ]);
  await until(
    'the node',
    () => kubectl(['wait', '--for=condition=Ready', 'node/lab-node', '--timeout=1s']),
    90_000,
    250,
  ).catch((error) => {
    throw new Error(`${error.message}\n${kubelet.output.slice(-3000)}`);
  });
  node.start(['kube-proxy', '--config', configs.proxy]);
  await until('the default ServiceAccount', () => kubectl(['get', 'serviceaccount', 'default']), 60_000, 250);
  return { node, network, kubeconfig, kubectl, tryKubectl: (args) => node.attempt(command(args)) };
}
