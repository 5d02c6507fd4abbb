import { type Endpoint, formatEndpoint, isWildcard, localAddresses, parseEndpoint } from '../../base/address.js';
import { plural } from '../../base/text.js';
import { DEFAULT_CLUSTER_DOMAIN, DEFAULT_LISTENERS } from '../../config/defaults.js';
import { parseResolvConf, type ResolvConf } from '../../config/resolv-conf.js';
import { realSources } from '../../config/sources.js';
import { type Name, withoutDot } from '../../wire/name.js';
import { Type } from '../../wire/protocol.js';
import { ClusterReader, findKubeconfig, NO_KUBECONFIG } from '../cluster-reader.js';
import { kubeletResolvConf, MAX_NAMESERVERS } from '../kubelet.js';
import { readPodDns } from '../pod-dns.js';
import { Report } from '../report.js';
import { findRunningAgent, type RunningAgent } from '../running-agent.js';
import { explainFromCluster } from './cluster-reasons.js';
import { candidatesFor, muslIgnoresSearch, ndotsOf, type StubResolver, type Walk, walkSearchList } from './search.js';
import { type Asker, overNetwork, type Step, throughAgent } from './step.js';

export interface ExplainOptions {
  readonly namespace?: string;
  readonly pod?: string;
  readonly resolvConf?: string;
  readonly nodeResolvConf?: string;
  readonly resolver?: StubResolver;
  readonly type?: number;
  readonly server?: Endpoint;
  readonly clusterDomain?: Name;
  readonly kubeconfig?: string;
  readonly stateDir: string;
}

export interface Explanation extends Pick<Report, 'findings' | 'passed' | 'unchecked'> {
  readonly name: string;
  readonly resolver: StubResolver;
  readonly ndots: number;
  readonly candidates: readonly Name[];
  readonly steps: readonly Step[];
  /** Undefined if there was no server to ask. */
  readonly resolved: boolean | undefined;
  readonly wastedQueries: number;
  readonly cure: readonly string[];
}

function clientResolvConf(options: ExplainOptions, domain: Name, { status }: RunningAgent, report: Report): ResolvConf {
  if (options.resolvConf !== undefined) return parseResolvConf(realSources.read(options.resolvConf));
  const pod = options.pod
    ? readPodDns(options.pod)
    : {
        namespace: options.namespace ?? 'default',
        policy: 'ClusterFirst' as const,
        hostNetwork: false,
        config: undefined,
      };
  // Only an agent that has set up this host tells us that this host is a node.
  const nodeFile = options.nodeResolvConf ?? (status?.host ? status.flags.resolvConf : undefined);
  if (nodeFile === undefined)
    report.skip("the node's own search domains", 'this is not a node; give --node-resolv-conf to include them');
  const listener = status?.listeners.find(({ role }) => role === 'cluster')?.address;
  const kubelet = {
    nodeResolvConf: nodeFile === undefined ? '' : realSources.read(nodeFile),
    clusterDns: [listener ?? DEFAULT_LISTENERS.cluster.address].map((address) => address.replace(/^:/, '127.0.0.1:')),
    clusterDomain: withoutDot(domain),
  };
  return parseResolvConf(kubeletResolvConf(pod, kubelet).text);
}

function chooseAsker(
  options: ExplainOptions,
  conf: ResolvConf,
  agent: RunningAgent,
  report: Report,
): Asker | undefined {
  const servers = options.server ? [options.server] : conf.nameservers.slice(0, MAX_NAMESERVERS);
  const [first] = servers;
  const isListener = ({ address }: { address: string }): boolean => {
    const own = parseEndpoint(address);
    return (
      own?.port === first?.port &&
      (own?.address === first.address || (isWildcard(own?.address ?? '') && localAddresses().includes(first.address)))
    );
  };
  const serving = agent.status?.configuration.active?.mode === 'Required';
  if (first && serving && agent.status.listeners.some(isListener))
    return throughAgent(options.stateDir, formatEndpoint(first));
  const why = agent.status ? 'the running agent does not serve that address' : agent.reason;
  // Away from a node, the agent's default address belongs to nobody.
  const isGuess =
    !options.server && options.resolvConf === undefined && first?.address === DEFAULT_LISTENERS.cluster.address;
  if (!first || (isGuess && !localAddresses().includes(first.address))) {
    report.skip('the lookup itself', `${first ? why : 'the client has no nameserver'}; or give --server`);
    return undefined;
  }
  report.skip('the zone, cache and upstream of each query', why);
  return overNetwork(servers);
}

/** The advice for a lookup that had to search, and the queries that it would save. */
function waste(name: string, conf: ResolvConf, steps: readonly Step[]): Pick<Explanation, 'wastedQueries' | 'cure'> {
  const found = steps.at(-1)?.name;
  const wastedQueries = steps.filter((step) => step.name !== found).length;
  if (wastedQueries === 0) return { wastedQueries, cure: [] };
  const dots = name.split('.').length - 1;
  const lower = `lower ndots from ${ndotsOf(conf)} to ${dots}, with dnsConfig: {options: [{name: ndots, value: "${dots}"}]}`;
  return {
    wastedQueries,
    cure: [
      `write the name in full, with a trailing dot: ${found}`,
      ...(found === `${name}.` && dots > 0 ? [lower] : []),
    ],
  };
}

function explainFailure(name: string, walk: Walk | undefined, steps: readonly Step[], report: Report): void {
  const [, address, rest] = /^(\d{1,3}(?:\.\d{1,3}){3})\.(?!in-addr)(.+)$/.exec(name) ?? [];
  if (address)
    report.find(
      'pod-address-dots',
      "a pod's address is written with dashes in a name, not with dots",
      `ask for ${address.replaceAll('.', '-')}.${rest}`,
    );
  for (const { result, error, via, listener, name: asked } of steps) {
    if (result === 'NXDOMAIN' || result === 'NODATA' || result === 'ANSWER') continue;
    report.find(
      'server-failure',
      `${asked} got ${result} from ${via ?? listener}${error ? `: ${error}` : ''}`,
      'run "neardns doctor" on this node',
    );
  }
  if (walk?.stoppedBecause)
    report.find(
      'search-stopped',
      `the search ended early: ${walk.stoppedBecause}`,
      `write the name in full, with a trailing dot, so that no search is made`,
    );
}

export async function explain(name: string, options: ExplainOptions): Promise<Explanation> {
  const report = new Report();
  const { resolver = 'glibc' } = options;
  const agent = await findRunningAgent(options.stateDir);
  const domain = options.clusterDomain ?? agent.status?.flags.clusterDomain ?? DEFAULT_CLUSTER_DOMAIN;
  const conf = clientResolvConf(options, domain, agent, report);
  const candidates = candidatesFor(name, conf, resolver);
  if (resolver === 'musl' && muslIgnoresSearch(conf))
    report.find('search-too-long', 'musl ignores a search line of 256 bytes or more', 'remove some search domains');

  const addressTypes = resolver === 'glibc' && conf.options.includes('no-aaaa') ? [Type.A] : [Type.A, Type.AAAA];
  const types = options.type === undefined ? (name.startsWith('_') ? [Type.SRV] : addressTypes) : [options.type];
  const steps: Step[] = [];
  const ask = chooseAsker(options, conf, agent, report);
  const walk =
    ask &&
    (await walkSearchList(name, conf, resolver, async (candidate) => {
      const taken = await Promise.all(types.map((type) => ask(candidate, type)));
      steps.push(...taken);
      return taken.map(({ result }) => result);
    }));

  if (!walk?.resolved) {
    explainFailure(name, walk, steps, report);
    const kubeconfig = findKubeconfig(options.kubeconfig);
    const check = "the cluster's Services and Pods";
    if (!kubeconfig) report.skip(check, NO_KUBECONFIG);
    else
      await report.attempt(check, async () =>
        explainFromCluster(await ClusterReader.connect(kubeconfig), candidates, domain, report),
      );
  }
  if (walk?.resolved === false && report.findings.length === 0) {
    const empty = steps.find(({ result }) => result === 'NODATA');
    if (empty)
      report.find(
        'no-such-record',
        `${empty.name} exists, but has no record of the type asked for`,
        'ask for another type with --type, or check the name',
      );
    else
      report.find(
        'no-such-name',
        `no such name: ${plural(candidates.length, 'candidate')} denied`,
        'check the spelling and the namespace; "neardns flush NAME" drops a cached denial',
      );
  }
  const wasted = walk?.resolved ? waste(name, conf, steps) : { wastedQueries: steps.length, cure: [] };
  return { name, resolver, ndots: ndotsOf(conf), candidates, steps, resolved: walk?.resolved, ...wasted, ...report };
}
