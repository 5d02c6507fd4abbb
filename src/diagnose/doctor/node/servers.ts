import { type Endpoint, formatEndpoint } from '../../../base/address.js';
import { systemClock } from '../../../base/clock.js';
import type { Server } from '../../../config/model.js';
import { parseResolvConf, RESOLVED_RESOLV_CONF } from '../../../config/resolv-conf.js';
import { realSources } from '../../../config/sources.js';
import { isOwn, isResolvedStub, readNameservers } from '../../../destinations/server-discovery.js';
import type { Settings } from '../../../plan/settings.js';
import { askOnce } from '../../../transport/ask-once.js';
import { type Name, under, withoutDot } from '../../../wire/name.js';
import { CLASS_IN, isConclusive, RCODE_MASK, Rcode, rcodes, Type, types } from '../../../wire/protocol.js';
import type { Protocol } from '../../../wire/query.js';
import { MAX_NAMESERVERS } from '../../kubelet.js';
import type { Report } from '../../report.js';

const TIMEOUT_MS = 2000;
/** The alert NearDNSLatencyHigh has the same threshold, so the two agree. */
export const SLOW_MS = 500;
const PROTOCOLS = ['udp', 'tcp'] as const;

export const ask = (server: Server, protocol: Protocol, name: Name, type: number = Type.A) =>
  askOnce({ server, protocol, question: { name, type, class: CLASS_IN }, timeoutMs: TIMEOUT_MS }, systemClock);

/** Returns the rcode, or why there was no reply. */
export async function tryQuery(...query: Parameters<typeof ask>): Promise<number | string> {
  const reply = await ask(...query);
  return reply instanceof Error ? reply.message.replace(/ from \S+/, '') : reply.flags & RCODE_MASK;
}

/** Asks again after a slow reply and takes the better time, since one pause may be this machine's own. */
async function timedQuery(...query: Parameters<typeof ask>): Promise<{ result: number | string; ms: number }> {
  const once = async () => {
    const startedAt = systemClock.now();
    return { result: await tryQuery(...query), ms: Math.round(systemClock.now() - startedAt) };
  };
  const first = await once();
  if (typeof first.result === 'string' || first.ms < SLOW_MS) return first;
  return { ...first, ms: Math.min(first.ms, (await once()).ms) };
}

export function reportSlowUpstream(label: string, evidence: string, report: Report): void {
  report.find(
    'upstream-slow',
    `the upstream ${label} is slow: ${evidence}`,
    "check that server's load and the path to it; or replace it in resolv.conf, --upstream or the zone's forwardTo",
  );
}

const describe = (result: number | string): string => (typeof result === 'number' ? rcodes.name(result) : result);

/** Returns the node's usable upstreams. */
export function checkResolvConf(
  { upstreams, resolvConf }: Settings,
  own: readonly Endpoint[],
  report: Report,
): readonly Server[] {
  const listed = upstreams ?? parseResolvConf(realSources.read(resolvConf)).nameservers;
  const origin = upstreams ? '--upstream' : resolvConf;
  const usable = upstreams?.filter((server) => !isOwn(server, own)) ?? readNameservers(resolvConf, own).servers;
  if (listed.some((server) => isOwn(server, own)) && usable.every(isResolvedStub)) {
    report.find(
      'loop',
      `${origin} names the agent itself and no real server, which would be a forwarding loop`,
      "add the node's real nameserver as the second, or give --upstream",
    );
  } else if (usable.length === 0)
    report.find('no-upstream', `${origin} names no nameserver`, 'add one, or give --upstream');
  const stub = usable.find(isResolvedStub);
  if (stub) {
    report.find(
      'resolved-stub',
      `${origin} names the systemd-resolved stub, ${stub.address}, which pods cannot reach and which may ask us in turn`,
      `set kubelet's resolvConf, or --resolv-conf, to ${RESOLVED_RESOLV_CONF}`,
    );
  }
  if (!upstreams && listed.length > MAX_NAMESERVERS) {
    report.find(
      'too-many-nameservers',
      `${origin} has ${listed.length} nameservers, and kubelet and libc use no more than three`,
      'keep the three that matter',
    );
  }
  return usable;
}

/** `name` must be one that the server is meant to answer. */
export async function checkUpstream(server: Server, name: Name, report: Report): Promise<void> {
  const attempts = (server.tls ? (['tcp'] as const) : PROTOCOLS).flatMap((protocol) =>
    [Type.A, Type.AAAA].map((type) => ({ protocol, type })),
  );
  const results = await Promise.all(attempts.map(({ protocol, type }) => timedQuery(server, protocol, name, type)));
  const failures = attempts.flatMap(({ protocol, type }, index) => {
    const { result } = results[index];
    return typeof result === 'number' && isConclusive(result)
      ? []
      : [`${types.name(type)} over ${protocol.toUpperCase()} (${describe(result)})`];
  });
  const label = formatEndpoint(server);
  const slowest = Math.max(...results.map(({ ms }) => ms));
  if (failures.length > 0)
    report.find(
      'upstream-failing',
      `the upstream ${label} fails ${failures.join(', ')}`,
      'check that server, and that firewalls on the way allow both UDP and TCP; or replace it',
    );
  else if (slowest >= SLOW_MS)
    reportSlowUpstream(label, `it takes ${slowest} ms to answer for ${withoutDot(name)}`, report);
  else report.pass(`the upstream ${label} answers A and AAAA over ${server.tls ? 'TLS' : 'UDP and TCP'}`);
}

const DOMAIN_FIX = 'check --cluster-domain, and that --cluster-dns names cluster DNS';

async function hasAddress(server: Endpoint, name: Name): Promise<boolean> {
  const replies = await Promise.all([Type.A, Type.AAAA].map((type) => ask(server, 'tcp', name, type)));
  return replies.some((reply) => !(reply instanceof Error) && reply.answers.length > 0);
}

/**
 * Every cluster has the Service `kubernetes`, so its name tests a server and the cluster domain at once.
 * With an `excuse`, a server that fails is reported as skipped.
 */
export async function checkClusterName(
  { title, server, domain, excuse }: { title: string; server: Endpoint; domain: Name; excuse?: string },
  report: Report,
): Promise<void> {
  const name = under(domain, 'kubernetes.default.svc');
  const timed = await Promise.all(PROTOCOLS.map((protocol) => timedQuery(server, protocol, name)));
  const results = timed.map(({ result }) => result);
  const slowest = Math.max(...timed.map(({ ms }) => ms));
  const label = `${title} ${formatEndpoint(server)}`;
  const failures = PROTOCOLS.flatMap((protocol, index) =>
    results[index] === Rcode.NOERROR ? [] : [`${protocol.toUpperCase()} (${describe(results[index])})`],
  );
  if (failures.length === 0 && !(await hasAddress(server, name)))
    report.find('cluster-domain', `${label} gives ${name} no address`, DOMAIN_FIX);
  else if (failures.length === 0 && slowest >= SLOW_MS)
    report.find(
      'cluster-dns-slow',
      `${label} is slow: it takes ${slowest} ms to resolve kubernetes.default`,
      "look for CPU throttling in cluster DNS's pods, and add replicas",
    );
  else if (failures.length === 0) report.pass(`${label} resolves kubernetes.default over UDP and TCP`);
  else if (results.includes(Rcode.NXDOMAIN)) {
    report.find('cluster-domain', `${label} says that ${name} does not exist`, DOMAIN_FIX);
  } else if (excuse) report.skip(label, excuse);
  else {
    report.find(
      'cluster-dns-failing',
      `${label} does not resolve ${name} over ${failures.join(' or ')}`,
      'check that the cluster DNS pods are ready, that kube-proxy runs on this node, and that no policy blocks port 53',
    );
  }
}
