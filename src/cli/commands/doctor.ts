import { deserialize } from 'node:v8';
import { askAgent } from '../../admin/client.js';
import type { Internals } from '../../admin/commands.js';
import { localAddresses } from '../../base/address.js';
import { UsageError } from '../../base/errors.js';
import { VERSION } from '../../base/package.js';
import { plural } from '../../base/text.js';
import { formatDiagnostic } from '../../config/diagnostics.js';
import { loadBuiltInAgentConfig } from '../../config/load.js';
import type { Config } from '../../config/model.js';
import { realSources } from '../../config/sources.js';
import { checkAllNodes } from '../../diagnose/doctor/cluster/all-nodes.js';
import { checkCluster } from '../../diagnose/doctor/cluster/cluster.js';
import type { Assumed } from '../../diagnose/doctor/installed-agents.js';
import { checkNode } from '../../diagnose/doctor/node/node.js';
import { Report } from '../../diagnose/report.js';
import { agentExists, findRunningAgent } from '../../diagnose/running-agent.js';
import { Fleet } from '../../fleet/fleet.js';
import { findKubeconfig, NO_KUBECONFIG } from '../../kube/cluster-reader.js';
import type { Settings } from '../../plan/settings.js';
import type { FlagsOf } from '../flags.js';
import { paint, printJson, printLines } from '../output.js';
import { showProgress } from '../progress.js';
import { reportLines } from '../report-lines.js';
import { agentSettings } from '../settings.js';
import { stateDirOf } from '../state-dir.js';

type Flags = FlagsOf<'doctor'>;

/** A running agent's settings fill in what was not given. Here `--kubeconfig` does not turn the record engine on. */
function settingsFor(flags: Flags, running: Internals['settings'] | undefined): Settings {
  const given = { ...flags, kubeconfig: undefined };
  if (!running) return agentSettings(given);
  const { listen, upstreams, host } = running;
  const settings = agentSettings({
    nodeListen: [...listen.node],
    clusterListen: [...listen.cluster],
    clusterDns: [...running.clusterDns],
    upstream: upstreams && [...upstreams],
    resolvConf: running.resolvConf,
    clusterDomain: running.clusterDomain,
    metricsListen: running.metricsListen,
    noHostSetup: !host,
    noNotrack: host?.notrack === false,
    interface: host?.link,
    ...given,
  });
  const { listenGiven, metricsGiven, embedded, records } = running;
  const managed = settings.host && { ...settings.host, manageRules: host?.manageRules ?? true };
  return { ...settings, listenGiven, metricsGiven, embedded, records, host: managed };
}

async function configFor(settings: Settings, active: Config | undefined, report: Report): Promise<Config | undefined> {
  if (active && settings.origin.file === undefined) return active;
  const { config, diagnostics } = await settings.origin.load(realSources);
  for (const { fix, ...fault } of diagnostics.filter(({ severity }) => severity === 'error')) {
    report.find('config-invalid', formatDiagnostic(fault), fix ?? 'correct it');
  }
  return config ?? active ?? (await loadBuiltInAgentConfig(settings.clusterDomain)).config;
}

const CLUSTER_CHECKS = "replicas, NetworkPolicies and the cluster's Corefile";
const NODE_CHECKS = "the nodes' own checks";

async function checkThroughApi(flags: Flags, assumed: Assumed, report: Report): Promise<void> {
  const fleet = await report.attempt(flags.only === 'node' ? NODE_CHECKS : CLUSTER_CHECKS, async () => {
    const connected = await Fleet.connect(flags);
    // One request goes first, so that an unreachable API server is reported once and not by every check.
    await connected.need('the version', connected.reader.get('/version'));
    return connected;
  });
  if (!fleet) return;
  if (flags.only === 'node') report.leaveOut(CLUSTER_CHECKS, '--only node');
  else await checkCluster(fleet, assumed, report);
  // A mistyped name is the user's error, and must not pass for a node without findings.
  if (flags.node) await checkAllNodes(fleet, report, showProgress());
  else if (flags.only !== 'cluster')
    await report.attempt(NODE_CHECKS, () => checkAllNodes(fleet, report, showProgress()));
}

function summaryOf({ findings, passed, unchecked }: Report): string {
  const skipped = unchecked.length > 0 ? ` ${plural(unchecked.length, 'check was', 'checks were')} skipped.` : '';
  if (findings.length > 0) return paint('red', `${plural(findings.length, 'finding')}.`) + skipped;
  return passed.length > 0 ? paint('green', 'No findings.') + skipped : paint('red', 'Nothing could be checked.');
}

export async function run(flags: Flags): Promise<number> {
  const asksNodes = Boolean(flags.allNodes || flags.node);
  if (asksNodes && flags.only === 'cluster')
    throw new UsageError('--only cluster asks no node: leave it out, or leave out --all-nodes and --node');
  const report = new Report();
  const stateDir = stateDirOf(flags);
  const agent = await findRunningAgent(stateDir);
  const readInternals = async (): Promise<Internals> =>
    deserialize(
      Buffer.from(await askAgent<string>({ stateDir }, { command: 'internals', version: VERSION }), 'base64'),
    );
  const running = agent.status && (await report.attempt(NODE_CHECKS, readInternals));
  const settings = settingsFor(flags, running?.settings);
  const active = running?.config;
  const config = await configFor(settings, active, report);
  const namesCluster = asksNodes || (flags.context ?? flags.agentNamespace) !== undefined;
  const usesApi = flags.only === 'node' ? asksNodes : namesCluster || findKubeconfig(flags.kubeconfig) !== undefined;

  // A machine with a kubeconfig and no sign of a node is the operator's own, so its DNS is not checked.
  const hasNodeFlags = (flags.upstream ?? flags.resolvConf ?? flags.clusterDns) !== undefined;
  const holdsAddress = settings.listen.cluster.some(({ address }) => localAddresses().includes(address));
  const isNode = !asksNodes && (!usesApi || hasNodeFlags || agentExists(agent) || holdsAddress);
  if (flags.only === 'cluster') report.leaveOut(NODE_CHECKS, '--only cluster');
  else if (isNode && agent.failure?.kind === 'older') report.skip(NODE_CHECKS, agent.failure.reason);
  // A running agent is checked only against its own settings, since the defaults would give false findings.
  else if (config && isNode && (running || !agent.status))
    await report.attempt('the node', () => checkNode(settings, config, agent, report));

  if (config && usesApi) {
    const assumed = {
      config,
      given: flags.config !== undefined || active !== undefined,
      clusterDomain: settings.clusterDomain,
      listeners: settings.listen.cluster,
      clusterDnsAddress: flags.clusterDns?.[0]?.address,
      // The manifests have the agent follow the Corefile, so an agent that is not installed yet is assumed to.
      followsCorefile: flags.clusterCorefile !== 'none',
    };
    await checkThroughApi(flags, assumed, report);
  } else if (flags.only === 'node') report.leaveOut(CLUSTER_CHECKS, '--only node');
  else report.skip(CLUSTER_CHECKS, NO_KUBECONFIG);

  if (flags.json) printJson(report);
  else printLines([...reportLines(report), '', summaryOf(report)]);
  return report.findings.length > 0 || report.passed.length === 0 ? 1 : 0;
}
