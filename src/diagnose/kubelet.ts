// Unlike a stub resolver, kubelet knows no `domain` line and no comment after a value, so it has a reader of its own here.

export interface DnsSettings {
  readonly nameservers: readonly string[];
  readonly searches: readonly string[];
  readonly options: readonly string[];
}

export const POLICIES = ['ClusterFirst', 'ClusterFirstWithHostNet', 'Default', 'None'] as const;

export interface PodDns {
  readonly namespace: string;
  readonly policy: (typeof POLICIES)[number];
  readonly hostNetwork: boolean;
  readonly config?: DnsSettings;
}

interface KubeletSettings {
  /** The file's text is undefined if kubelet's `--resolv-conf` is empty. */
  readonly nodeResolvConf: string | undefined;
  readonly clusterDns: readonly string[];
  /** The domain has no final dot. */
  readonly clusterDomain: string;
}

export const MAX_NAMESERVERS = 3;
export const MAX_SEARCHES = 32;
export const MAX_SEARCH_LINE = 2048;
const MAX_DOMAIN_LENGTH = 253;

const unique = (values: readonly string[]): string[] => [...new Set(values)];

/** A later option replaces an earlier one of the same name. */
function mergeOptions(options: readonly string[]): string[] {
  return [...new Map(options.map((option) => [option.split(':')[0], option])).values()];
}

function readNodeFile(text: string): DnsSettings {
  const lines = text.split('\n').map((line) => line.trim().split(/\s+/));
  const valuesOf = (keyword: string): string[][] =>
    lines.filter(([first]) => first === keyword).map((line) => line.slice(1));
  return {
    nameservers: valuesOf('nameserver').flatMap((values) => values.slice(0, 1)),
    searches: (valuesOf('search').at(-1) ?? [])
      .filter((domain) => domain !== '.')
      .map((domain) => domain.replace(/\.$/, '')),
    options: mergeOptions(valuesOf('options').flat()),
  };
}

function baseFor(
  pod: PodDns,
  { nodeResolvConf, clusterDns, clusterDomain }: KubeletSettings,
  warnings: string[],
): DnsSettings {
  if (pod.policy === 'None') return { nameservers: [], searches: [], options: [] };
  const node = readNodeFile(nodeResolvConf ?? '');
  const usesCluster = pod.policy === 'ClusterFirstWithHostNet' || (pod.policy === 'ClusterFirst' && !pod.hostNetwork);
  if (usesCluster && clusterDns.length > 0) {
    const searches = [`${pod.namespace}.svc.${clusterDomain}`, `svc.${clusterDomain}`, clusterDomain, ...node.searches];
    return { nameservers: clusterDns, searches: unique(searches), options: ['ndots:5'] };
  }
  if (usesCluster) {
    warnings.push(
      'MissingClusterDNS: kubelet does not have ClusterDNS IP configured and cannot create Pod using "ClusterFirst" policy. Falling back to "Default" policy.',
    );
  }
  return nodeResolvConf === undefined ? { nameservers: ['127.0.0.1'], searches: ['.'], options: [] } : node;
}

function withinLimits({ nameservers, searches, options }: DnsSettings, warnings: string[]): DnsSettings {
  const keptServers = nameservers.slice(0, MAX_NAMESERVERS);
  if (keptServers.length < nameservers.length) {
    warnings.push(
      `DNSConfigForming: Nameserver limits were exceeded, some nameservers have been omitted, the applied nameserver line is: ${keptServers.join(' ')}`,
    );
  }
  const kept = searches.slice(0, MAX_SEARCHES).filter((domain) => domain.length <= MAX_DOMAIN_LENGTH);
  while (kept.join(' ').length > MAX_SEARCH_LINE) kept.pop();
  if (kept.length < searches.length) {
    warnings.push(
      `DNSConfigForming: Search Line limits were exceeded, some search paths have been omitted, the applied search line is: ${kept.join(' ')}`,
    );
  }
  return { nameservers: keptServers, searches: kept, options };
}

/** Returns the resolv.conf that kubelet gives a pod, and the events that it records, in kubelet's own words. */
export function kubeletResolvConf(
  pod: PodDns,
  kubelet: KubeletSettings,
): DnsSettings & { text: string; warnings: string[] } {
  const warnings: string[] = [];
  const base = baseFor(pod, kubelet, warnings);
  const { config } = pod;
  const merged = config && {
    nameservers: unique([...base.nameservers, ...config.nameservers]),
    searches: unique([...base.searches, ...config.searches]),
    options: mergeOptions([...base.options, ...config.options]),
  };
  const settings = withinLimits(merged ?? base, warnings);
  const lines = [
    ...(settings.searches.length > 0 ? [`search ${settings.searches.join(' ')}`] : []),
    ...settings.nameservers.map((address) => `nameserver ${address}`),
    ...(settings.options.length > 0 ? [`options ${settings.options.join(' ')}`] : []),
  ];
  return { ...settings, text: lines.map((line) => `${line}\n`).join(''), warnings };
}
