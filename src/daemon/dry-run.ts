import { formatEndpoint } from '../base/address.js';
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
import { readFacts } from './facts.js';

/** The plan that a server would start with. It throws if an install should not go ahead. */
export async function planInstall(settings: Settings): Promise<Plan> {
  const files = new Files();
  const { config, diagnostics } = await settings.origin.load(files);
  if (!config) throw new OperatorError(diagnostics.map(formatDiagnostic).join('\n'));
  return requireInstallable(await compile(config, settings, await readFacts(config, settings, files)));
}

/** What the agent would do to the host, as a script that `nft -f` can read. It changes nothing. */
export async function describeHostSetup(settings: Settings): Promise<string> {
  const plan = await planInstall(settings);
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
