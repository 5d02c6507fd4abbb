import { FLAGS } from '../flags.js';
import { COREDNS_FLAGS, parseGoFlags, printedInformation } from '../go-flags.js';
import { resolverSettings } from '../settings.js';
import { startServer } from '../start-server.js';

/** The resolver takes CoreDNS's flags, so that a CoreDNS Deployment needs only another image. */
export async function coredns(args: readonly string[]): Promise<number> {
  const { dryRun: _, replaces: __, ...served } = FLAGS.resolver;
  const table = { ...COREDNS_FLAGS, ...served };
  const flags = parseGoFlags(table, args);
  if (printedInformation(flags, table, "The neardns resolver, under CoreDNS's flags.")) return 0;
  const settings = resolverSettings(
    { ...flags, config: flags.conf ?? flags.config ?? 'Corefile' },
    flags.dnsPort ?? flags.p,
  );
  return startServer({ ...settings, pidFile: flags.pidfile });
}
