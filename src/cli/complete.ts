// Completes the last of the typed words, in the form that kubectl expects of a plugin: one offer on each line, with its
// meaning after a tab, and then a line that says whether the shell should offer files.
import { setTimeout as sleep } from 'node:timers/promises';
import { printable } from '../base/text.js';
import { Fleet } from '../fleet/fleet.js';
import { findKubeconfig } from '../kube/cluster-reader.js';
import { readKubeconfig } from '../kube/kubeconfig-file.js';
import { COMMANDS } from './command-table.js';
import {
  type CommandName,
  FLAGS,
  FLEET_FLAGS,
  type Flag,
  type FlagTable,
  longName,
  spellingsOf,
  withEnvironment,
} from './flags.js';

type Offer = readonly [word: string, meaning?: string];
type Offers = readonly Offer[] | 'files';

interface Typed {
  command?: CommandName;
  /** The values of the flags so far, by their long names. */
  readonly values: Map<string, string>;
  /** The flag whose value is being typed. */
  open?: Flag | undefined;
}

/** These are cobra's numbers for "offer files" and "offer no files". */
const DIRECTIVES = { files: ':0', words: ':4' };
/** The shell is frozen while the API server is asked. */
const API_PATIENCE_MS = 3000;

const isCommand = (word: string): word is CommandName => Object.hasOwn(COMMANDS, word);
const asOffers = (words: readonly string[]): Offer[] => words.map((word) => [word]);

function flagsOf(command: CommandName | undefined): Flag[] {
  // Before the command, the flags that choose a cluster are the likely ones.
  const table: FlagTable = FLAGS[command ?? 'status'];
  return Object.values(table).flatMap(spellingsOf);
}

function readWords(words: readonly string[]): Typed {
  const typed: Typed = { values: new Map() };
  for (const word of words) {
    if (typed.open) {
      typed.values.set(longName(typed.open), word);
      typed.open = undefined;
    } else if (word.startsWith('-'))
      typed.open = flagsOf(typed.command).find((flag) => flag.read && [longName(flag), flag.short].includes(word));
    else if (isCommand(word)) typed.command ??= word;
  }
  return typed;
}

function accessOf({ values }: Typed): { kubeconfig?: string; context?: string } {
  const { kubeconfig, context } = withEnvironment(FLEET_FLAGS);
  return { kubeconfig: values.get('--kubeconfig') ?? kubeconfig, context: values.get('--context') ?? context };
}

async function namesIn(typed: Typed, pathOf: (fleet: Fleet) => string): Promise<string[]> {
  const fleet = await Fleet.connect(accessOf(typed));
  const names: string[] = [];
  for await (const { metadata } of fleet.reader.each<{ metadata: { name: string } }>(`/api/v1/${pathOf(fleet)}`))
    names.push(metadata.name);
  return names;
}

async function podNames(typed: Typed, word: string): Promise<string[]> {
  const [prefix = '', given = typed.values.get('--namespace')] = /^([\w-]+)\//.exec(word) ?? [];
  const names = await namesIn(
    typed,
    (fleet) => `namespaces/${encodeURIComponent(given ?? fleet.defaultNamespace)}/pods`,
  );
  return names.map((name) => prefix + name);
}

async function valuesOf(flag: Flag, typed: Typed, word: string): Promise<Offers> {
  if (flag.read?.choices) return asOffers(flag.read.choices);
  if (/<(FILE|DIR)>$/.test(flag.usage)) return 'files';
  switch (longName(flag)) {
    case '--context':
      return asOffers([...readKubeconfig(findKubeconfig(accessOf(typed).kubeconfig) ?? '').context.keys()]);
    case '--namespace':
    case '--agent-namespace':
      return asOffers(await namesIn(typed, () => 'namespaces'));
    case '--node':
      return asOffers(await namesIn(typed, () => 'nodes'));
    case '--pod':
      return asOffers(await podNames(typed, word));
    default:
      return [];
  }
}

async function offersFor(typed: Typed, word: string): Promise<Offers> {
  const { command, open } = typed;
  if (open) return valuesOf(open, typed, word);
  if (word.startsWith('-'))
    return [...flagsOf(command).map((flag): Offer => [longName(flag), flag.help]), ['--help', 'show the usage']];
  if (!command) return Object.entries(COMMANDS).map(([name, { summary }]) => [name, summary]);
  const { argument = '' } = COMMANDS[command];
  if (argument === '<FILE>') return 'files';
  return asOffers(argument.includes('|') ? argument.slice(1, -1).split('|') : []);
}

export async function complete(args: readonly string[]): Promise<number> {
  const words = args.flatMap((arg) => /^(-[^=]+)=(.*)$/.exec(arg)?.slice(1) ?? arg);
  const word = words.pop() ?? '';
  // An error in the middle of a typed line would only be in the way. The command itself reports it.
  const offers = await Promise.race([offersFor(readWords(words), word).catch(() => []), sleep(API_PATIENCE_MS, [])]);
  const matching = offers === 'files' ? [] : offers.filter(([offer]) => offer.startsWith(word));
  const lines = matching.map((offer) => offer.map((part = '') => printable(part)).join('\t'));
  process.stdout.write(`${[...lines, DIRECTIVES[offers === 'files' ? 'files' : 'words']].join('\n')}\n`);
  return 0;
}
