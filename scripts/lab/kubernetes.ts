// A real Kubernetes of one node or two, with running pods, in private namespaces.
import { join } from 'node:path';
import { NEW_CERTIFICATE } from './certificate.js';
import { IMAGES } from './images.js';
import { startNode } from './isolation.js';
import { type Command, type Lab, until } from './lab.js';
import { ADDRESS, Namespace, startNsd } from './netns.js';

const NODE_IP = '192.0.2.10';
export const SECOND_NODE = 'lab-node-2';
const LAPTOP_IP = '192.0.2.1';
/** For IPv4 and then for IPv6. */
const SERVICE_RANGES = ['10.96.0.0/16', 'fd00:96::/112'];
/** The first node also runs the control plane and the outside DNS server. */
const NODES = [
  { name: 'lab-node', addresses: [NODE_IP, '2001:db8::10'], pods: ['10.244.0.0/24', 'fd00:244::/64'] },
  { name: SECOND_NODE, addresses: ['192.0.2.11', '2001:db8::11'], pods: ['10.244.1.0/24', 'fd00:244:1::/64'] },
];

type NodeSpec = (typeof NODES)[number];

interface Certificates {
  ca: string;
  certificate: string;
  key: string;
}

interface KubernetesOptions {
  proxyMode: string;
  dualStack?: boolean;
  /** Adds a node with its own kubelet and kube-proxy, and a laptop that reaches the API server from outside both. */
  secondNode?: boolean;
  /** Paths of the image archives to import. */
  archives: string[];
  outsideZone: string;
  /** Kubelet's `clusterDNS`, which is the agent's address by default. */
  clusterDns?: string;
}

async function makeNode(lab: Lab, spec: NodeSpec) {
  const state = lab.directory();
  const [address, address6] = spec.addresses;
  const network = new Namespace(lab, 'k8s');
  network.ip(
    'link add eth0 type veth peer name eth0-peer',
    `address add ${address}/24 dev eth0`,
    'link set eth0 up',
    'link set eth0-peer up',
    'route add default dev eth0',
  );
  network.setResolvConf(`nameserver ${ADDRESS.outside}\n`);
  await network.run(['sysctl', '-qw', 'net.ipv4.ip_forward=1', 'net.bridge.bridge-nf-call-iptables=1']);
  if (address6) {
    network.ip(`address add ${address6}/64 dev eth0 nodad`, 'route add ::/0 dev eth0');
    await network.run(['sysctl', '-qw', 'net.ipv6.conf.all.forwarding=1', 'net.bridge.bridge-nf-call-ip6tables=1']);
  }
  const { node } = await startNode(network, 'node-init.sh', [state, spec.name]);
  return { ...spec, state, network, node };
}

type LabNode = Awaited<ReturnType<typeof makeNode>>;

/** Plugs the nodes into one switch, routes each one's pods from the other, and returns the laptop that holds the switch. */
function connectNodes(lab: Lab, nodes: LabNode[]): Namespace {
  const laptop = new Namespace(lab, 'laptop');
  laptop.ip('link add switch type bridge', `address add ${LAPTOP_IP}/24 dev switch`, 'link set switch up');
  for (const [index, { network }] of nodes.entries()) {
    network.ip(`link set eth0-peer netns ${laptop.name}`);
    laptop.ip(`link set eth0-peer name port${index}`, `link set port${index} master switch up`);
    for (const { pods, addresses } of nodes.toSpliced(index, 1))
      network.ip(...pods.map((range, family) => `route add ${range} via ${addresses[family]}`));
  }
  return laptop;
}

/** One authority, and one certificate that serves every component. */
async function makeCertificates(lab: Lab, state: string): Promise<Certificates> {
  const [ca, caKey, certificate, key] = ['ca.crt', 'ca.key', 'lab.crt', 'lab.key'].map((name) => join(state, name));
  const request = ['openssl', ...NEW_CERTIFICATE];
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

function writeKubeconfig(lab: Lab, { ca, certificate, key }: Certificates, address: string): string {
  return lab.file(join(lab.directory(), 'kubeconfig'), {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'lab',
    contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab' } }],
    clusters: [{ name: 'lab', cluster: { server: `https://${address}:6443`, 'certificate-authority': ca } }],
    users: [{ name: 'lab', user: { 'client-certificate': certificate, 'client-key': key } }],
  });
}

function writeConfigs(lab: Lab, { state, pods }: LabNode, certificates: Certificates, options: KubernetesOptions) {
  const { proxyMode, clusterDns = ADDRESS.clusterListener } = options;
  const { ca, certificate, key } = certificates;
  const file = (name: string, content: string | object) => lab.file(join(state, name), content);
  const kubeconfig = writeKubeconfig(lab, certificates, NODE_IP);
  const ipam = { type: 'host-local', ranges: pods.map((subnet) => [{ subnet }]) };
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
    clusterDNS: [clusterDns],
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
    clusterCIDR: pods.join(),
    oomScoreAdj: 0,
    conntrack,
  });
  return { kubeconfig, containerd, kubelet, proxy };
}

/** nsd serves `outsideZone` as the node's upstream. */
export async function startKubernetes(lab: Lab, options: KubernetesOptions) {
  const { dualStack, secondNode, archives, outsideZone } = options;
  const ofFamilies = (values: string[]) => values.slice(0, dualStack ? 2 : 1);
  const nodes = await Promise.all(
    NODES.slice(0, secondNode ? 2 : 1).map(({ name, addresses, pods }) =>
      makeNode(lab, { name, addresses: ofFamilies(addresses), pods: ofFamilies(pods) }),
    ),
  );
  const [{ network, node, state }] = nodes;
  network.ip(`address add ${ADDRESS.outside}/24 dev eth0`);
  const certificates = await makeCertificates(lab, state);
  const { ca, certificate, key } = certificates;
  const kubeconfig = writeKubeconfig(lab, certificates, '127.0.0.1');
  const laptop = secondNode
    ? Object.assign(connectNodes(lab, nodes), { kubeconfig: writeKubeconfig(lab, certificates, NODE_IP) })
    : undefined;
  const command = (args: Command) => [
    'kubectl',
    '--kubeconfig',
    kubeconfig,
    '--cache-dir',
    join(state, 'kubectl'),
    ...args,
  ];
  const kubectl = (args: Command, input?: string) => node.run(command(args), { input });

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
    ofFamilies(SERVICE_RANGES).join(),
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
    certificate,
    '--service-account-signing-key-file',
    key,
    '--kubelet-client-certificate',
    certificate,
    '--kubelet-client-key',
    key,
    '--kubelet-preferred-address-types',
    'InternalIP',
  ]);
  await startNsd(network, outsideZone, [ADDRESS.outside]);
  const workers = await Promise.all(
    nodes.map(async (each) => {
      const configs = writeConfigs(lab, each, certificates, options);
      await each.node.start(['containerd', '--config', configs.containerd]).waitFor(/successfully booted/);
      for (const archive of archives) await each.node.run(['ctr', '-n', 'k8s.io', 'images', 'import', archive]);
      return { ...each, configs };
    }),
  );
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
  await Promise.all(
    workers.map(async ({ name, addresses, node: host, configs }) => {
      const files = ['--kubeconfig', configs.kubeconfig, '--config', configs.kubelet];
      const kubelet = host.start(['kubelet', ...files, '--node-ip', addresses.join()]);
      const isReady = () => kubectl(['wait', '--for=condition=Ready', `node/${name}`, '--timeout=1s']);
      await until(`the node ${name}`, isReady, 90_000, 250).catch((error) => {
        throw new Error(`${error.message}\n${kubelet.output.slice(-3000)}`);
      });
      host.start(['kube-proxy', '--config', configs.proxy]);
    }),
  );
  await until('the default ServiceAccount', () => kubectl(['get', 'serviceaccount', 'default']), 60_000, 250);
  const tryKubectl = (args: Command) => node.attempt(command(args));
  return { node, network, nodes, laptop, kubeconfig, kubectl, tryKubectl };
}
