import { Command, CommanderError, Option } from 'commander';
import { type ErrorCode, errorCodeOf, messageOf, UsageError } from '../base/errors.js';
import { memoryLimit, volunteerForOomKill } from '../base/limits.js';
import { VERSION } from '../base/package.js';
import { jsonText, printable } from '../base/text.js';
import {
  type CommandName,
  FLAGS,
  type FlagsOf,
  type FlagTable,
  json,
  longName,
  readValue,
  withEnvironment,
} from './flags.js';
import { printLines } from './output.js';
import { isKubectlPlugin } from './scope.js';

interface Definition<Name extends CommandName> {
  readonly summary: string;
  readonly argument?: string;
  readonly example: string;
  /** A command's code is loaded only when the command is run. `run` returns the exit status. */
  load(): Promise<{ run(flags: FlagsOf<Name>, argument: string): Promise<number> }>;
}

const COMMANDS: { readonly [Name in CommandName]: Definition<Name> } = {
  agent: {
    summary: 'serve the node-local cache',
    example: 'agent --config localdnsconfig.json --cluster-dns 10.96.0.10',
    load: () => import('./commands/agent.js'),
  },
  resolver: {
    summary: 'serve cluster DNS, in place of CoreDNS',
    example: 'resolver --records cluster.yaml --listen 127.0.0.1:5300 --upstream 127.0.0.1:5301',
    load: () => import('./commands/resolver.js'),
  },
  validate: {
    summary: 'check a localdnsconfig.json, a Corefile or their ConfigMap without serving it',
    argument: '<FILE>',
    example: 'validate localdnsconfig.json',
    load: () => import('./commands/validate.js'),
  },
  explain: {
    summary: 'walk one lookup as a pod would, and say why it ends as it does',
    argument: '<NAME>',
    example: 'explain db --pod shop/web-0 --resolver musl',
    load: () => import('./commands/explain.js'),
  },
  compare: {
    summary: "check that the agent gives the answers of today's cluster DNS",
    example: 'compare --names queries.log',
    load: () => import('./commands/compare.js'),
  },
  doctor: {
    summary: 'check a node, or a cluster, for what breaks DNS',
    example: 'doctor --kubeconfig ~/.kube/config',
    load: () => import('./commands/doctor.js'),
  },
  status: {
    summary: 'show the state of the running agent, or of every node',
    example: 'status --all-nodes',
    load: () => import('./commands/status.js'),
  },
  top: {
    summary: 'show the busiest clients and names, live',
    example: 'top --all-nodes',
    load: () => import('./commands/top.js'),
  },
  tail: {
    summary: 'stream queries as they are answered',
    example: 'tail --namespace shop --rcode SERVFAIL',
    load: () => import('./commands/tail.js'),
  },
  history: {
    summary: 'show what went wrong in the last day, and for which pod',
    example: 'history --all-nodes --since 2h --namespace shop',
    load: () => import('./commands/history.js'),
  },
  flush: {
    summary: 'drop a name, a zone or everything from the cache',
    argument: '[NAME]',
    example: 'flush --all-nodes --zone example.com',
    load: () => import('./commands/flush.js'),
  },
  'resolv-conf': {
    summary: 'print the resolv.conf that kubelet would write for a Pod',
    example: 'resolv-conf --pod pod.yaml --node-resolv-conf /etc/resolv.conf --cluster-dns 169.254.10.11',
    load: () => import('./commands/resolv-conf.js'),
  },
  probe: {
    summary: 'exit 0 if the agent of this container is ready',
    example: 'probe',
    load: () => import('./commands/probe.js'),
  },
  'node-dns': {
    summary: "point the node's own resolver at the agent, or back",
    argument: '<on|off>',
    example: 'node-dns on',
    load: () => import('./commands/node-dns.js'),
  },
  teardown: {
    summary: 'remove the link, its addresses and the rules',
    example: 'teardown',
    load: () => import('./commands/teardown.js'),
  },
};

const CONVENTIONS = `
ADDR is IP[:PORT], with IPv6 in brackets when it has a port; ADDRS is a comma-separated list.
Every flag has a variable: --cluster-dns is NEARDNS_CLUSTER_DNS.
Exit status: 0 success, 1 failure or findings, 2 wrong usage.`;

/** Commander keeps no result of an action, so the action leaves its exit status in `result`. */
function define<Name extends CommandName>(program: Command, name: Name, result: { status: number }): void {
  const { summary, argument, example, load } = COMMANDS[name];
  const table: FlagTable = FLAGS[name];
  const given: Record<string, unknown> = {};
  const command = program
    .command(name)
    .description(summary)
    .addHelpText('after', `\nExample:\n  neardns ${example}\n${CONVENTIONS}`);
  if (argument) command.argument(argument);
  for (const [key, flag] of Object.entries(table)) {
    const option = new Option(flag.short ? `${flag.short}, ${flag.usage}` : flag.usage, flag.help);
    command.addOption(option).on(`option:${option.name()}`, (text: string) => {
      const value = flag.read ? readValue(flag.read, text, longName(flag)) : true;
      // A repeated flag that takes a list adds to it, as in `--node a --node b`.
      given[key] = Array.isArray(value) ? [given[key] ?? [], value].flat() : value;
    });
  }
  command.action(async () => {
    // An unset variable in a script must not widen a command, as from one name to the whole cache.
    if (command.args[0]?.trim() === '') throw new UsageError(`${argument?.slice(1, -1)} is empty`);
    if (name !== 'agent' && name !== 'resolver' && memoryLimit()) volunteerForOomKill();
    const flags = withEnvironment(table, given) as FlagsOf<Name>;
    result.status = await (await load()).run(flags, command.args[0] ?? '');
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
  if (takesJson && (args.includes('--json') || withEnvironment({ json }).json))
    printLines([jsonText({ error: { code, message } })]);
}

export async function runProgram(given: readonly string[]): Promise<number> {
  const args = isKubectlPlugin() ? commandFirst(given) : given;
  const result = { status: 0 };
  const program = new Command(isKubectlPlugin() ? 'kubectl neardns' : 'neardns')
    .description('A node-local DNS cache for Kubernetes.')
    .version(VERSION)
    .addHelpText('after', CONVENTIONS)
    .showHelpAfterError('(add --help for usage)')
    .configureOutput({ outputError: (text, write) => write(text.split('\n').map(printable).join('\n')) })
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
