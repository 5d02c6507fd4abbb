import { formatEndpoint } from '../base/address.js';
import { messageOf, OperatorError } from '../base/errors.js';
import { formatDiagnostic } from '../config/diagnostics.js';
import { realSources } from '../config/sources.js';
import { planLink, readLinks, refuseIpvsTakeover } from '../host/link.js';
import { renderRuleset } from '../host/ruleset.js';
import { runCommand } from '../host/run.js';
import { readNameservers } from '../upstream/server-list.js';
import { planFallbacks } from './fallback.js';
import { layOut } from './layout.js';
import type { Settings } from './settings.js';

/** What the agent would do to the host, as a script that `nft -f` can read. It changes nothing. */
export async function describeHostSetup(settings: Settings): Promise<string> {
  const { config, diagnostics } = await settings.origin.load(realSources);
  if (!config) throw new OperatorError(diagnostics.map(formatDiagnostic).join('\n'));
  const layout = layOut(config, settings);
  const { host } = settings;
  if (!host) return '# With --no-host-setup, nothing on the host is changed.\n';

  const own = layout.listeners.map(({ endpoint }) => endpoint);
  const nodeServers =
    settings.upstreams?.filter(({ tls }) => !tls) ?? readNameservers(settings.resolvConf, own).servers;
  const planned = planFallbacks(layout, settings, nodeServers);
  const remarks = planned.flatMap(({ listener, obstacle }) =>
    obstacle ? [`${formatEndpoint(listener)} cannot fail open: ${obstacle}`] : [],
  );
  const links = await readLinks(runCommand).catch((error) => {
    remarks.push(`assuming an empty host: ${messageOf(error)}`);
    return [];
  });
  const addresses = [...new Set(planned.map(({ listener }) => listener.address))];
  refuseIpvsTakeover(links, addresses);
  const commands = planLink(links, { name: host.link, addresses, obsolete: [] }).map((args) => `ip ${args.join(' ')}`);
  const comments = [
    ...remarks,
    ...(commands.length > 0 ? commands : ['The link and its addresses are in place.']),
    'nft -f -',
  ];
  const rules = renderRuleset(
    planned.map((wish) => ({ ...wish, agent: 'dryrun' })),
    host,
  );
  return `${comments.map((line) => `# ${line}\n`).join('')}${rules}`;
}
