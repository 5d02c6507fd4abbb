import { DNS_PORT, type Endpoint } from '../../../base/address.js';
import { listSome } from '../../../base/text.js';
import { type Filter, gatedNamespaces, namespaceMatcher } from '../../../config/filters.js';
import type { Labels } from '../../../kube/cluster-reader.js';
import type { Report } from '../../report.js';
import type { Kubectl } from '../kubectl.js';
import { type Destination, dnsConfinement, portsOf, replicaPeer } from './allowances.js';
import { judge, NAMESPACE_KEY, type Peer, type Policy, type Port, ruleMatches, titleOf } from './model.js';
import type { Client } from './pods.js';

interface Scene {
  readonly onCilium: boolean;
  readonly listeners: readonly Endpoint[];
  readonly servers: readonly Destination[];
  readonly kubectl: Kubectl;
  readonly report: Report;
}

/** A name server that applies no filter for namespaces. */
interface OtherServer {
  readonly title: string;
  readonly peer: Peer;
  readonly port: Port;
}

/** These addresses stand for public, private and cloud name servers. They are only held against the policies. */
const SAMPLE_ADDRESSES = ['198.51.100.53', '10.0.0.2', '172.16.0.2', '192.168.0.1', '169.254.169.253', '2001:db8::53'];
const MAX_NAMESPACES_SHOWN = 10;

const OUTSIDE_SERVERS = SAMPLE_ADDRESSES.flatMap((address) =>
  portsOf({ address, port: DNS_PORT }).map(
    (port): OtherServer => ({ title: 'outside name servers', peer: { kind: 'address', address }, port }),
  ),
);

function clusterServers({ servers, onCilium }: Scene): OtherServer[] {
  return servers.flatMap(({ service, replicas }) =>
    replicas.flatMap((replica) => {
      const peer = replicaPeer(replica, service, onCilium);
      return replica.ports.map((port) => ({ title: `${service.namespace}/${service.name}`, peer, port }));
    }),
  );
}

/** Policies add up, so a rule that lets a pod ask another server can only be mended where it stands. */
function reportOpening(policies: readonly Policy[], open: OtherServer, namespace: string, scene: Scene): void {
  for (const policy of policies) {
    const rule = policy.allow.find((each) => ruleMatches(each, open.peer, open.port) !== 'no');
    if (!rule) continue;
    const edit = scene.kubectl.command(policy.namespace, 'edit', policy.kind.toLowerCase(), policy.name);
    scene.report.find(
      'filter-bypassed',
      `${titleOf(policy)} lets the filtered pods of ${namespace} ask ${open.title}, in ${rule.path}`,
      `no other policy can take that back; leave port ${open.port.number} out of the rule:\n${edit}`,
    );
  }
}

/**
 * Checks that the pods under an enforced filter can ask no server but the agent.
 * @param clients The pods, and a plain one for each namespace.
 */
export function checkFilteredNamespaces(
  filters: readonly Filter[],
  clients: readonly Client[],
  policiesOf: (labels: Labels) => Policy[],
  scene: Scene,
): void {
  const { listeners, servers, kubectl, report } = scene;
  const enforced = filters.filter(({ action }) => action === 'Enforce').flatMap(({ namespaces = [] }) => namespaces);
  const [isFiltered, isGated] = [enforced, gatedNamespaces(filters)].map(namespaceMatcher);
  const filtered = clients.filter(({ labels }) => isFiltered(labels[NAMESPACE_KEY]));
  const inCluster = clusterServers(scene);
  const before = report.findings.length;
  const restricted = new Set(
    filtered.flatMap(({ labels }) =>
      policiesOf(labels).some(({ isolates }) => isolates) ? labels[NAMESPACE_KEY] : [],
    ),
  );
  for (const { labels, isOnHost } of filtered) {
    const namespace = labels[NAMESPACE_KEY];
    const policies = policiesOf(labels);
    // The pods of a filter that fails open need cluster DNS.
    const others = [...OUTSIDE_SERVERS, ...(isGated(namespace) ? inCluster : [])];
    const open = others.find(({ peer, port }) => judge(policies, peer, [port]).allowed !== 'no');
    if (isOnHost)
      report.find(
        'filter-bypassed',
        `the filtered namespace ${namespace} has pods on the host network, which count as their node`,
        'take them off the host network, and enforce the Pod Security level baseline there',
      );
    else if (open && policies.some(({ isolates }) => isolates)) reportOpening(policies, open, namespace, scene);
    else if (open) {
      const opensRest = !restricted.has(namespace);
      const policy = dnsConfinement(namespace, listeners, servers, { opensRest, failsOpen: !isGated(namespace) });
      report.find(
        'filter-lacks-policy',
        `no NetworkPolicy keeps ${opensRest ? 'the' : 'some'} pods of the filtered namespace ${namespace} from other name servers`,
        `${opensRest ? 'close only the ports of DNS' : 'this closes all that no other policy opens, so first give every pod its policy'}:\n${kubectl.apply(policy)}`,
      );
    }
  }
  const namespaces = listSome([...new Set(filtered.map(({ labels }) => labels[NAMESPACE_KEY]))], MAX_NAMESPACES_SHOWN);
  if (filtered.length > 0 && report.findings.length === before)
    report.pass(`policies keep the filtered pods of ${namespaces} from other name servers`);
}
