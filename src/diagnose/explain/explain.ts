import type { Endpoint } from '../../base/address.js';
import { plural } from '../../base/text.js';
import { DEFAULT_CLUSTER_DOMAIN, DEFAULT_LISTENERS } from '../../config/defaults.js';
import { parseResolvConf, type ResolvConf } from '../../config/resolv-conf.js';
import { realSources } from '../../config/sources.js';
import type { Sum } from '../../history/entries.js';
import { type Name, withoutDot } from '../../wire/name.js';
import { Type } from '../../wire/protocol.js';
import { kubeletResolvConf, MAX_NAMESERVERS, type PodDns } from '../kubelet.js';
import { readPodDns } from '../pod-dns.js';
import { Report, type Results } from '../report.js';
import { checkEndpoints, explainFromCluster, isServiceName } from './cluster-reasons.js';
import { explainDnsPolicy } from './dns-policy.js';
import { explainFilters } from './filter-reasons.js';
import { explainBlock, explainCapture, explainFailures, explainSlowness } from './lookup-reasons.js';
import { recentFailures } from './recent-failures.js';
import { candidatesFor, muslIgnoresSearch, ndotsOf, type StubResolver, walkSearchList } from './search.js';
import type { Site } from './site.js';
import { type Asker, endsTheAsking, type Step } from './step.js';

interface ExplainOptions {
  readonly namespace?: string;
  readonly podFile?: string;
  readonly resolvConf?: string;
  readonly nodeResolvConf?: string;
  readonly resolver?: StubResolver;
  readonly type?: number;
  readonly server?: Endpoint;
  readonly clusterDomain?: Name;
}

export interface Explanation extends Results {
  readonly name: string;
  /** `pod` and `node` are set only for a lookup that was made through the API server. */
  readonly pod?: string;
  readonly node?: string;
  readonly resolver: StubResolver;
  readonly ndots: number;
  readonly candidates: readonly Name[];
  readonly steps: readonly Step[];
  /** `resolved` is undefined if there was no server to ask. */
  readonly resolved: boolean | undefined;
  readonly wastedQueries: number;
  readonly cure: readonly string[];
  /** What the node's history has for the candidates. */
  readonly recentFailures: readonly Sum[];
}

async function clientResolvConf(
  options: ExplainOptions,
  domain: Name,
  site: Site,
  given: PodDns | undefined,
  report: Report,
): Promise<ResolvConf> {
  if (options.resolvConf !== undefined) return parseResolvConf(realSources.read(options.resolvConf));
  if (site.pod?.resolvConf !== undefined) return parseResolvConf(site.pod.resolvConf);
  if (site.pod)
    report.skip(
      "the pod's own resolv.conf",
      "it cannot be read, so it is worked out from the pod's spec, with the agent as kubelet's clusterDNS",
    );
  const pod = given ?? { namespace: options.namespace ?? 'default', policy: 'ClusterFirst', hostNetwork: false };
  const nodeFile =
    options.nodeResolvConf === undefined ? await site.nodeResolvConf() : realSources.read(options.nodeResolvConf);
  if (nodeFile === undefined)
    report.skip(
      "the node's own search domains",
      `${site.node ? 'its resolv.conf cannot be read' : 'this is not a node'}; give --node-resolv-conf to include them`,
    );
  const listener = site.agent.status?.listeners.find(({ role }) => role === 'cluster')?.address;
  const kubelet = {
    nodeResolvConf: nodeFile ?? '',
    clusterDns: [listener ?? DEFAULT_LISTENERS.cluster.address].map((address) => address.replace(/^:/, '127.0.0.1:')),
    clusterDomain: withoutDot(domain),
  };
  return parseResolvConf(kubeletResolvConf(pod, kubelet).text);
}

function chooseAsker(
  options: ExplainOptions,
  conf: ResolvConf,
  site: Site,
  pod: PodDns | undefined,
  report: Report,
): Asker | undefined {
  const servers = options.server ? [options.server] : conf.nameservers.slice(0, MAX_NAMESERVERS);
  if (servers.length === 0) {
    report.skip('the lookup itself', 'the client has no nameserver; give --server');
    return undefined;
  }
  const isGuess =
    !options.server && options.resolvConf === undefined && servers[0].address === DEFAULT_LISTENERS.cluster.address;
  const isPod = options.resolvConf === undefined && !pod?.hostNetwork;
  return site.asker(servers, isGuess, isPod ? (pod?.namespace ?? options.namespace ?? 'default') : undefined, report);
}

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

function explainPodAddress(name: string, report: Report): void {
  const [, address, rest] = /^(\d{1,3}(?:\.\d{1,3}){3})\.(?!in-addr)(.+)$/.exec(name) ?? [];
  if (address)
    report.find(
      'pod-address-dots',
      "a pod's address is written with dashes in a name, not with dots",
      `ask for ${address.replaceAll('.', '-')}.${rest}`,
    );
}

export async function explain(name: string, options: ExplainOptions, site: Site): Promise<Explanation> {
  const report = new Report();
  const { resolver = 'glibc' } = options;
  const domain = options.clusterDomain ?? site.agent.status?.flags.clusterDomain ?? DEFAULT_CLUSTER_DOMAIN;
  const pod = site.pod?.dns ?? (options.podFile ? readPodDns(options.podFile, options.namespace) : undefined);
  const conf = await clientResolvConf(options, domain, site, pod, report);
  const candidates = candidatesFor(name, conf, resolver);
  if (resolver === 'musl' && muslIgnoresSearch(conf))
    report.find('search-too-long', 'musl ignores a search line of 256 bytes or more', 'remove some search domains');

  const addressTypes = resolver === 'glibc' && conf.options.includes('no-aaaa') ? [Type.A] : [Type.A, Type.AAAA];
  const types = options.type === undefined ? (name.startsWith('_') ? [Type.SRV] : addressTypes) : [options.type];
  const steps: Step[] = [];
  const ask = chooseAsker(options, conf, site, pod, report);
  const walk =
    ask &&
    (await report.attempt('the lookup itself', () =>
      walkSearchList(name, conf, resolver, async (candidate) => {
        const taken = await ask(candidate, types);
        steps.push(...taken);
        return taken.map(({ result }) => result);
      }),
    ));
  const outside = site.node ? steps.find(({ role }) => !role) : undefined;
  if (outside)
    report.skip(
      'the zone, cache and upstream of each query',
      `the agent of ${site.node} does not serve ${outside.listener}`,
    );

  const found = walk?.resolved ? steps.at(-1)?.name : undefined;
  const test = async (check: string, run: (asker: Asker) => Promise<boolean>) =>
    Boolean(walk && ask && (await report.attempt(check, () => run(ask))));
  const isBlocked =
    explainFilters(steps, report) ||
    (await test('whether the name is blocked', (asker) => explainBlock(steps, asker, domain, report)));
  const isCaptured = await test("the search domain's wildcard", (asker) =>
    explainCapture(name, steps, asker, domain, report));
  if (found === undefined) {
    explainPodAddress(name, report);
    const hasFailed = isBlocked || explainFailures(steps, site.node, report);
    const fix = 'write the name in full, with a trailing dot, so that no search is made';
    if (walk?.stoppedBecause && !isBlocked)
      report.find('search-stopped', `the search ended early: ${walk.stoppedBecause}`, fix);
    await report.attempt("the cluster's Services and Pods", async () => {
      const reader = await site.cluster();
      if (!pod || !(await explainDnsPolicy(reader, name, pod, conf, domain, report)))
        await explainFromCluster(reader, { written: name, candidates, domain, hasFailed }, report);
    });
  } else {
    if (isServiceName(found, domain))
      await report.attempt("the Service's endpoints", async () =>
        checkEndpoints(await site.cluster(), found, domain, report),
      );
    if (site.pod)
      report.skip(
        "the pod's way to its nameserver",
        'the lookup starts on the node; "neardns doctor" checks NetworkPolicies',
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
        `check the spelling and the namespace; "neardns flush ${site.node ? `--node ${site.node} ` : ''}NAME" drops a cached denial`,
      );
  }
  if (walk?.resolved || steps.every(({ result }) => endsTheAsking(result))) explainSlowness(steps, report);
  const wasted = walk?.resolved && !isCaptured ? waste(name, conf, steps) : { wastedQueries: steps.length, cure: [] };
  const asked = { name, pod: site.pod?.id, node: site.node, resolver, ndots: ndotsOf(conf), candidates };
  const recent = await recentFailures(site, candidates, report);
  return { ...asked, steps, resolved: walk?.resolved, ...wasted, recentFailures: recent, ...report };
}
