import { Command, CommanderError, Option } from 'commander';
import { type ErrorCode, errorCodeOf, messageOf, UsageError } from '../base/errors.js';
import { STDIN } from '../base/files.js';
import { memoryLimit, volunteerForOomKill } from '../base/limits.js';
import { VERSION } from '../base/package.js';
import { COMMANDS } from './command-table.js';
import {
  type CommandName,
  FLAGS,
  type FlagsOf,
  type FlagTable,
  json,
  longName,
  readValue,
  spellingsOf,
  withEnvironment,
} from './flags.js';
import { helpWidth } from './layout.js';
import { printJson, printRemark } from './output.js';
import { isKubectlPlugin } from './scope.js';

const CONVENTIONS = `
ADDR is IP[:PORT], with IPv6 in brackets when it has a port.
ADDRS is a list with commas. A FILE that is read once may be - for stdin.
A flag can be set by a variable: --cluster-dns is NEARDNS_CLUSTER_DNS.
Exit status: 0 success, 1 failure or findings, 2 wrong usage.`;

/** Returns the object into which the flags are read as commander meets them. */
function addFlags(command: Command, table: FlagTable): Record<string, unknown> {
  const given: Record<string, unknown> = {};
  for (const [key, entry] of Object.entries(table)) {
    for (const flag of spellingsOf(entry)) {
      const option = new Option(flag.short ? `${flag.short}, ${flag.usage}` : flag.usage, flag.help);
      command.addOption(option).on(`option:${option.name()}`, (text: string) => {
        // kubectl takes `-o=json`, of which commander keeps the sign.
        const value = flag.read
          ? readValue(flag.read, flag.short ? text.replace(/^=/, '') : text, longName(flag))
          : true;
        // A repeated flag that takes a list adds to it, as in `--node a --node b`.
        given[key] = Array.isArray(value) ? [given[key] ?? [], value].flat() : value;
      });
    }
  }
  return given;
}

/** Commander keeps no result of an action, so the action leaves its exit status in `result`. */
function define<Name extends CommandName>(program: Command, name: Name, result: { status: number }): void {
  const { summary, argument, example, load } = COMMANDS[name];
  const table: FlagTable = FLAGS[name];
  const command = program
    .command(name)
    .description(summary)
    .addHelpText('after', `\nExample:\n  ${program.name()} ${example}\n${CONVENTIONS}`);
  if (argument) command.argument(argument);
  const given = addFlags(command, table);
  command.action(async () => {
    // An unset variable in a script must not widen a command, as from one name to the whole cache.
    if (command.args[0]?.trim() === '') throw new UsageError(`${argument?.slice(1, -1)} is empty`);
    if (name !== 'agent' && name !== 'resolver' && memoryLimit()) volunteerForOomKill();
    const flags = withEnvironment(table, given);
    if (Object.values<unknown>(flags).filter((value) => value === STDIN).length > 1)
      throw new UsageError('only one flag can read standard input: give the others a path');
    result.status = await (await load()).run(flags as FlagsOf<Name>, command.args[0] ?? '');
  });
}

/** kubectl takes its flags before the command too, as in `kubectl neardns --context prod status`. */
function commandFirst(args: readonly string[]): readonly string[] {
  const index = args[0]?.startsWith('-') ? args.findIndex((arg) => Object.hasOwn(COMMANDS, arg)) : -1;
  return index > 0 ? [args[index], ...args.toSpliced(index, 1)] : args;
}

/** Prints a failure for scripts, if the command was asked for JSON. The flags may not have been parsed that far. */
function printFailure(args: readonly string[], code: ErrorCode, message: string): void {
  const takesJson = Object.entries(FLAGS).some(([name, table]) => name === args[0] && 'json' in table);
  const isTyped = / (--json|(-o|--output)[= ]?json) /i.test(`${args.join(' ')} `);
  if (takesJson && (isTyped || withEnvironment({ json }).json)) printJson({ error: { code, message } }, 0);
}

export async function runProgram(given: readonly string[]): Promise<number> {
  const args = commandFirst(given);
  const result = { status: 0 };
  const program = new Command(isKubectlPlugin() ? 'kubectl neardns' : 'neardns')
    .description('A node-local DNS cache for Kubernetes.')
    .version(VERSION)
    .addHelpText('after', CONVENTIONS)
    .showHelpAfterError('(add --help for usage)')
    .configureHelp({ helpWidth: helpWidth(), minWidthToWrap: 1 })
    .configureOutput({ outputError: (text) => printRemark(...text.trimEnd().split('\n')) })
    .exitOverride();
  for (const name of Object.keys(COMMANDS) as CommandName[]) define(program, name, result);
  // node-cache is listed here only for the help. main.ts runs it, since commander cannot read flags in Go's spelling.
  program.command('node-cache').description("the agent, under NodeLocal DNSCache's own flags (see node-cache -help)");
  try {
    await program.parseAsync(args, { from: 'user' });
  } catch (error) {
    const isUsage = error instanceof CommanderError;
    if (isUsage && error.exitCode === 0) return 0;
    printFailure(args, isUsage ? 'usage' : errorCodeOf(error), messageOf(error));
    if (isUsage) return 2;
    throw error;
  }
  return result.status;
}
