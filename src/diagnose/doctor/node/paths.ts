import { asker } from '../../../admin/ask.js';
import { describeSilentServer, findSilentServers, podListenerOf } from '../../../admin/silent-servers.js';
import type { Status } from '../../../admin/status.js';
import { formatEndpoint, isWildcard } from '../../../base/address.js';
import { systemClock } from '../../../base/clock.js';
import { HEALTH_CHECK_NAME } from '../../../config/defaults.js';
import type { Server } from '../../../config/model.js';
import type { Plan } from '../../../plan/plan.js';
import type { Settings } from '../../../plan/settings.js';
import { isWithin, type Name, OUTSIDE_NAME, under } from '../../../wire/name.js';
import { Rcode } from '../../../wire/protocol.js';
import type { Report } from '../../report.js';
import { checkOutsideNames } from './fallbacks.js';
import { checkSearchDomains } from './search-domains.js';
import { checkClusterName, checkUpstream, reportSlowUpstream, SLOW_MS, tryQuery } from './servers.js';

/** On a first install, cluster DNS may start this much later than the agent. */
const STARTING_SECONDS = 120;

const domainOf = (plan: Plan, settings: Settings): Name => plan.clusterDns?.domain ?? settings.clusterDomain;

export async function checkListeners(plan: Plan, settings: Settings, report: Report): Promise<void> {
  const checks = plan.listeners.map(async ({ endpoint, role }) => {
    const server = isWildcard(endpoint.address) ? { ...endpoint, address: '127.0.0.1' } : endpoint;
    for (const protocol of ['udp', 'tcp'] as const) {
      const result = await tryQuery(server, protocol, HEALTH_CHECK_NAME);
      if (typeof result === 'number') continue;
      report.find(
        'listener-silent',
        `${formatEndpoint(endpoint)} does not answer over ${protocol.toUpperCase()}: ${result}`,
        'mend the other findings first; then restart the agent',
      );
      return;
    }
    if (role === 'cluster' && settings.records === undefined)
      await checkClusterName({ title: 'the listener', server, domain: domainOf(plan, settings) }, report);
    else report.pass(`the listener ${formatEndpoint(endpoint)} answers over UDP and TCP`);
  });
  await Promise.all(checks);
}

/** Each server is asked for a name that is forwarded to it, because a server for a single zone refuses others. */
export async function checkUpstreams(
  plan: Plan,
  own: readonly Server[],
  status: Status | undefined,
  report: Report,
): Promise<void> {
  const clusterLabels = plan.clusterDns?.servers.map(formatEndpoint) ?? [];
  const servers = new Map(own.map((server) => [formatEndpoint(server), { server, name: OUTSIDE_NAME }]));
  for (const { config: zone } of plan.listeners.flatMap(({ zones }) => zones)) {
    for (const { from, to, tls } of zone.forwards) {
      const narrower = isWithin(from, zone.name) ? from : zone.name;
      for (const server of to.filter((target) => target.kind === 'server')) {
        const label = formatEndpoint(server);
        if (clusterLabels.includes(label) || servers.has(label)) continue;
        if (server.tls && (tls.ca || tls.cert))
          report.skip(`the upstream ${label}`, 'it needs certificates of its own; "neardns status" shows its health');
        else servers.set(label, { server, name: narrower === '.' ? OUTSIDE_NAME : narrower });
      }
    }
  }
  await Promise.all([...servers.values()].map(({ server, name }) => checkUpstream(server, name, report)));
  // A server may have our one name in its cache, and be slow for the names that pods ask for.
  for (const { address, role, latencyMs } of status?.upstreams ?? []) {
    const isReported = report.findings.some(
      ({ code, message }) => code.endsWith('-slow') && message.includes(` ${address} `),
    );
    if (latencyMs && latencyMs.p50 >= SLOW_MS && !isReported)
      reportSlowUpstream(
        `${address} (${role})`,
        `half of its last replies to the agent took ${Math.round(latencyMs.p50)} ms or more`,
        report,
      );
  }
}

/** While our resolver starts beside a new agent, kube-dns answers in its place, and nothing is lost. */
async function excuseForClusterDns(status: Status | undefined, domain: Name): Promise<string | undefined> {
  if (!status || status.uptimeSeconds >= STARTING_SECONDS) return undefined;
  const spares = status.clusterDns?.filter(({ spare }) => spare) ?? [];
  const results = await Promise.all(
    spares.map((spare) => tryQuery(spare, 'udp', under(domain, 'kubernetes.default.svc'))),
  );
  return results.includes(Rcode.NOERROR)
    ? `it may still be starting, as the agent is under ${STARTING_SECONDS}s old. A spare answers meanwhile`
    : undefined;
}

export async function checkClusterDns(
  plan: Plan,
  settings: Settings,
  status: Status | undefined,
  report: Report,
): Promise<void> {
  // A running agent knows whether a Service has moved since its address was given.
  const servers = status?.clusterDns?.filter(({ spare }) => !spare) ?? plan.clusterDns?.servers ?? [];
  if (servers.length === 0 && !settings.embedded)
    report.skip('cluster DNS', 'its address is not known here; give --cluster-dns');
  const domain = domainOf(plan, settings);
  const excuse = await excuseForClusterDns(status, domain);
  await Promise.all(
    servers.map((server) => checkClusterName({ title: 'cluster DNS', server, domain, excuse }, report)),
  );
}

/** Checks what lies beyond the agent's own servers: its fallbacks' upstreams, CoreDNS's, and the search domains. */
export async function checkPodsPath(
  plan: Plan,
  settings: Settings,
  { status, upstreams }: { status: Status | undefined; upstreams: readonly Server[] },
  report: Report,
): Promise<void> {
  const ask = asker(systemClock);
  const domain = domainOf(plan, settings);
  const clusterDns = plan.clusterDns?.servers ?? [];
  const listener = status && podListenerOf(status);
  const usual = [...(listener ? [listener] : []), ...upstreams.filter(({ tls }) => !tls).map(formatEndpoint)];
  const server = listener ?? clusterDns.map(formatEndpoint).at(0);
  // With neither a node's set-up nor its name servers, this machine's search domains are no pod's.
  const isNode = settings.host !== undefined || settings.upstreams === undefined;
  const [silent] = await Promise.all([
    status ? findSilentServers(status, ask) : [],
    checkOutsideNames({ status, clusterDns, usual, domain }, ask, report),
    server && isNode
      ? report.attempt('the search domains', () =>
          checkSearchDomains({ resolvConf: settings.resolvConf, domain, server }, ask, report),
        )
      : undefined,
  ]);
  for (const each of silent)
    report.find(
      'stub-server-silent',
      describeSilentServer(each),
      'start that server, let the cluster reach it, or name another in that line',
    );
}
