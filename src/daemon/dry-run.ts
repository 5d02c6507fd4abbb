import { formatEndpoint } from '../base/address.js';
import { systemClock } from '../base/clock.js';
import { messageOf, OperatorError } from '../base/errors.js';
import { formatDiagnostic } from '../config/diagnostics.js';
import { Files } from '../config/files.js';
import { serversNow } from '../destinations/destinations.js';
import { describeIpvsClash, heldByIpvs, IPVS_ADVICE } from '../host/ipvs.js';
import { planLink, readLinks } from '../host/link.js';
import { runCommand } from '../host/run.js';
import { addressesOf } from '../host/table/installed-rules.js';
import { renderRuleset } from '../host/table/rules/ruleset.js';
import { compile } from '../plan/compile.js';
import { chooseFallbacks } from '../plan/fallback.js';
import { type Plan, requireInstallable } from '../plan/plan.js';
import type { Settings } from '../plan/settings.js';
import { nodeDatagrams } from '../transport/datagrams.js';
import { networkTransports } from '../transport/network.js';
import { readFacts } from './facts.js';
import { baselineOfFiles } from './trial/baseline.js';
import { tryPlan } from './trial/trial.js';

async function tryEdit(plan: Plan, replaced: Settings): Promise<void> {
  const baseline = replaced.triesEdits && plan.config.mode === 'Required' && (await baselineOfFiles(replaced));
  if (baseline === undefined)
    process.stderr.write(`${replaced.origin.file} cannot be served, so the edit is not tried\n`);
  const network = { openTransports: networkTransports(nodeDatagrams), clock: systemClock };
  if (baseline) await tryPlan(plan, baseline, { recent: [], earlier: [] }, network);
}

/**
 * The plan that a server would start with. It throws if an install should not go ahead.
 * @param replaced With the settings of the server that runs now, the edit is tried as that server would try it.
 */
export async function planInstall(settings: Settings, replaced?: Settings): Promise<Plan> {
  const files = new Files();
  const { config, diagnostics } = await settings.origin.load(files);
  if (!config) throw new OperatorError(diagnostics.map(formatDiagnostic).join('\n'));
  const plan = requireInstallable(await compile(config, settings, await readFacts(config, settings, files)));
  if (replaced) await tryEdit(plan, replaced);
  return plan;
}

/** What the agent would do to the host, as a script that `nft -f` can read. It changes nothing. */
export async function describeHostSetup(settings: Settings, replaced?: Settings): Promise<string> {
  const plan = await planInstall(settings, replaced);
  const { host } = settings;
  if (!host) return '# With --no-host-setup, nothing on the host is changed.\n';

  const planned = chooseFallbacks(plan, (candidates) => candidates.flatMap(serversNow));
  const remarks = planned.flatMap(({ listener, obstacle }) =>
    obstacle ? [`${formatEndpoint(listener)} cannot fail open: ${obstacle}`] : [],
  );
  const links = await readLinks(runCommand).catch((error) => {
    remarks.push(`assuming an empty host: ${messageOf(error)}`);
    return [];
  });
  const addresses = addressesOf(planned);
  const [taken] = await heldByIpvs(runCommand, addresses);
  if (taken) throw new OperatorError(`${describeIpvsClash(taken)}; ${IPVS_ADVICE}`);
  const commands = planLink(links, { name: host.link, addresses, obsolete: [] }).map((args) => `ip ${args.join(' ')}`);
  const comments = [
    ...remarks,
    ...(commands.length > 0 ? commands : ['The link and its addresses are in place.']),
    'nft -f -',
  ];
  const rules = renderRuleset(
    planned.map((rule) => ({ ...rule, agent: 'dryrun' })),
    host,
  );
  return `${comments.map((line) => `# ${line}\n`).join('')}${rules}`;
}
