import { UsageError } from '../base/errors.js';
import { VERSION } from '../base/package.js';
import { quote, suggest } from '../base/text.js';
import { supportedDirectives } from '../config/corefile/directives.js';
import { type FlagTable, longName, readValue, type Values, withEnvironment } from './flags.js';
import * as layout from './layout.js';
import * as read from './values.js';

/** NodeLocal DNSCache embeds CoreDNS, so both programs have these flags. */
export const COREDNS_FLAGS = {
  conf: { usage: '-conf FILE', read: read.path, help: 'the Corefile' },
  dnsPort: {
    usage: '-dns.port PORT',
    read: read.whole(1, 65535),
    help: 'the port of blocks that name none (default: 53)',
  },
  p: { usage: '-p PORT', read: read.whole(1, 65535), help: 'the same as -dns.port' },
  pidfile: { usage: '-pidfile FILE', read: read.text, help: 'write the process ID here' },
  quiet: { usage: '-quiet', help: 'accepted; the few lines of the start are logged anyway' },
  version: { usage: '-version', help: 'print the version' },
  plugins: { usage: '-plugins', help: 'list the supported directives' },
  help: { usage: '-help', help: 'print this' },
};

/** Parses flags as Go does: one dash or two, `-name value` or `-name=value`, and switches that take `=false`. */
export function parseGoFlags<Table extends FlagTable>(table: Table, args: readonly string[]): Values<Table> {
  const names = new Map(Object.entries(table).map(([key, flag]) => [longName(flag).replace(/^-+/, ''), key]));
  const given: Record<string, unknown> = {};
  for (let index = 0; index < args.length; index++) {
    const [, name, inline] = /^--?([^=]+)(?:=(.*))?$/s.exec(args[index]) ?? [];
    if (name === undefined)
      throw new UsageError(`${quote(args[index])} is not a flag. A switch takes its value as -name=false`);
    const key = names.get(name === 'h' ? 'help' : name);
    if (key === undefined) throw new UsageError(`unknown flag ${quote(name)}: ${suggest(name, [...names.keys()])}`);
    const reader = table[key].read;
    const text = inline ?? (reader ? args[++index] : 'true');
    if (text === undefined) throw new UsageError(`-${name} needs a value`);
    given[key] = readValue(reader ?? read.flag, text, `-${name}`);
  }
  // NEARDNS_VERSION is not read as `-version`, because an image is likely to set it to its version number.
  return withEnvironment(table, { version: undefined, ...given });
}

/** Prints what `-help`, `-version` or `-plugins` asks for, and tells whether one did. */
export function printedInformation(flags: Values<typeof COREDNS_FLAGS>, table: FlagTable, title: string): boolean {
  if (flags.help)
    console.log(
      [
        title,
        '',
        ...layout.table(
          Object.values(table).map(({ usage, help }) => [usage, help]),
          '  ',
          layout.helpWidth(),
        ),
      ].join('\n'),
    );
  else if (flags.version) console.log(`neardns ${VERSION}`);
  else if (flags.plugins) console.log(supportedDirectives().join('\n'));
  else return false;
  return true;
}
