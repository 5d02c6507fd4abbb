import type { Settings } from '../../app/settings.js';
import type { Status } from '../../app/status.js';
import { localAddresses } from '../../base/address.js';
import { plural } from '../../base/text.js';
import { formatDiagnostic } from '../../config/diagnostics.js';
import { loadBuiltInAgentConfig } from '../../config/load.js';
import type { Config } from '../../config/model.js';
import { realSources } from '../../config/sources.js';
import { ClusterReader, findKubeconfig, NO_KUBECONFIG } from '../../diagnose/cluster-reader.js';
import { checkCluster } from '../../diagnose/doctor/cluster.js';
import { checkNode } from '../../diagnose/doctor/node.js';
import { Report } from '../../diagnose/report.js';
import { findRunningAgent } from '../../diagnose/running-agent.js';
import type { FlagsOf } from '../flags.js';
import { paint, printJson, printLines } from '../output.js';
import { reportLines } from '../report-lines.js';
import { agentSettings } from '../settings.js';
import { stateDirOf } from '../state-dir.js';

type Flags = FlagsOf<'doctor'>;

/** A running agent's own settings fill in whatever was not given. Here `--kubeconfig` means API access, not an engine. */
function settingsFor(flags: Flags, running: Status['flags'] | undefined): Settings {
  const { listen, clusterDns, upstreams, resolvConf, clusterDomain, metricsListen, host } = running ?? {};
  const known: Flags = running
    ? {
        nodeListen: listen && [...listen.node],
        clusterListen: listen && [...listen.cluster],
        clusterDns: clusterDns && [...clusterDns],
        upstream: upstreams && [...upstreams],
        resolvConf,
        clusterDomain,
        metricsListen,
        noHostSetup: !host,
        noNotrack: host?.notrack === false,
        interface: host?.link,
      }
    : {};
  const settings = agentSettings({ ...known, ...flags, kubeconfig: undefined });
  if (!running) return settings;
  const { listenGiven, metricsGiven, embedded, records } = running;
  return {
    ...settings,
    listenGiven,
    metricsGiven,
    embedded,
    records,
    host: settings.host && { ...settings.host, manageRules: host?.manageRules ?? true },
  };
}

async function configFor(settings: Settings, active: Config | undefined, report: Report): Promise<Config | undefined> {
  if (active && settings.origin.file === undefined) return active;
  const { config, diagnostics } = await settings.origin.load(realSources);
  for (const { fix, ...fault } of diagnostics.filter(({ severity }) => severity === 'error')) {
    report.find('config-invalid', formatDiagnostic(fault), fix ?? 'correct it');
  }
  return config ?? active ?? (await loadBuiltInAgentConfig(settings.clusterDomain)).config;
}

export async function run(flags: Flags): Promise<number> {
  const report = new Report();
  const agent = await findRunningAgent(stateDirOf(flags));
  const settings = settingsFor(flags, agent.status?.flags);
  const active = agent.status?.configuration.active;
  const config = await configFor(settings, active, report);
  const kubeconfig = flags.only === 'node' ? undefined : findKubeconfig(flags.kubeconfig);
  const addresses = settings.listen.cluster.map(({ address }) => address);

  // With a kubeconfig and no sign of a node, this is the operator's own machine, whose DNS is not the patient.
  const hasNodeFlags = (flags.upstream ?? flags.resolvConf ?? flags.clusterDns) !== undefined;
  const isNode =
    !kubeconfig ||
    hasNodeFlags ||
    agent.status ||
    agent.silent ||
    addresses.some((address) => localAddresses().includes(address));
  if (config && flags.only !== 'cluster' && isNode)
    await report.attempt('the node', () => checkNode(settings, config, agent, report));
  else
    report.skip(
      'the node',
      'run "kubectl -n kube-system exec AGENT-POD -- neardns doctor", or "neardns doctor --only node" on the node',
    );

  const check = "replicas, NetworkPolicies and the cluster's Corefile";
  if (config && kubeconfig) {
    const assumed = {
      config,
      given: flags.config !== undefined || active !== undefined,
      clusterDomain: settings.clusterDomain,
      addresses,
    };
    await report.attempt(check, async () => checkCluster(await ClusterReader.connect(kubeconfig), assumed, report));
  } else report.skip(check, flags.only === 'node' ? '--only node was given' : NO_KUBECONFIG);

  const { length } = report.findings;
  const checkedNothing = length === 0 && report.passed.length === 0;
  const summary = length > 0 ? paint('red', `${plural(length, 'finding')}.`) : paint('green', 'No findings.');
  if (flags.json) printJson(report);
  else printLines([...reportLines(report), '', checkedNothing ? paint('red', 'Nothing could be checked.') : summary]);
  return length > 0 || checkedNothing ? 1 : 0;
}
