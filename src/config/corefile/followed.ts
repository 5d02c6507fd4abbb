import { dirname, isAbsolute } from 'node:path';
import { DNS_PORT, isLoopback } from '../../base/address.js';
import { UnreadableFile } from '../../base/files.js';
import type { Steps } from '../../base/slices.js';
import { printable } from '../../base/text.js';
import { longestZone, type Name, zonesWithin } from '../../wire/name.js';
import { type Diagnostic, Diagnostics, formatDiagnostic } from '../diagnostics.js';
import type { Target, ZoneConfig } from '../model.js';
import type { ReadOptions } from '../read-options.js';
import { MAX_COREFILE_ZONES, readServerBlocks } from './corefile.js';
import { DIRECTIVES } from './directives.js';
import { parseServerBlocks, type Statement } from './syntax.js';
import { parseZones } from './zones.js';

// The cluster's Corefile was written for CoreDNS, and for CoreDNS's pod. This file sorts it into what we can run and
// what only CoreDNS can.

/** A zone in which some names may need CoreDNS. */
interface ForeignZone {
  readonly zone: Name;
  /** The line that we cannot run, and why. */
  readonly reason: string;
}

export interface FollowedCorefile {
  /** The blocks on cluster DNS's port, without the directives that we cannot run. */
  readonly zones: readonly ZoneConfig[];
  readonly foreign: readonly ForeignZone[];
  /** Why the file cannot be read at all. Every name is then foreign. */
  readonly faults: readonly string[];
  readonly notices: readonly string[];
}

const portOf = ({ listener }: ZoneConfig): number => (typeof listener === 'string' ? DNS_PORT : listener.port);
const errorsOf = (diagnostics: Diagnostics): Diagnostic[] =>
  diagnostics.list().filter(({ severity }) => severity === 'error');

function zonesTouchedBy({ words: [name, ...words] }: Statement, blockZones: readonly Name[]): Name[] {
  const range = DIRECTIVES.get(name.text)?.zoneArguments;
  const named = range ? words.slice(...range).flatMap(({ text }) => parseZones(text) ?? []) : [];
  return named.length === 0 ? [...blockZones] : blockZones.flatMap((zone) => zonesWithin(named, zone));
}

function unreadable(faults: readonly string[]): FollowedCorefile {
  return { zones: [], foreign: [{ zone: '.', reason: faults[0] }], faults, notices: [] };
}

class FollowedReader {
  /** These paths were asked for, and CoreDNS's pod may have them although ours does not. */
  private unseen: string[] = [];
  private readonly options: ReadOptions;

  constructor(
    private readonly file: string,
    options: ReadOptions,
  ) {
    const { sources } = options;
    const note = (path: string, isThere: boolean): boolean => {
      if (!isThere && (isAbsolute(path) || isAbsolute(file)) && !path.startsWith(`${dirname(file)}/`))
        this.unseen.push(path);
      return isThere;
    };
    const list = (directory: string): string[] => {
      const names = sources.list(directory);
      note(directory, names.length > 0);
      return names;
    };
    const exists = (path: string): boolean => note(path, sources.exists(path));
    // Our environment is not CoreDNS's.
    this.options = { ...options, sources: { ...sources, list, exists, variable: () => undefined } };
  }

  *read(text: string): Steps<FollowedCorefile> {
    const diagnostics = new Diagnostics();
    const statements = (yield* parseServerBlocks(text, this.file, this.options, diagnostics)) ?? [];
    if (diagnostics.errorCount > 0) return unreadable(errorsOf(diagnostics).map(formatDiagnostic));
    const foreign = this.unseen.map((path) => ({
      zone: '.',
      reason: `${this.file} imports from ${path}, which this pod lacks`,
    }));
    const notices: string[] = [];

    const blocks: { statement: Statement; keys: readonly ZoneConfig[] }[] = [];
    for (const statement of statements) blocks.push({ statement, keys: (yield* this.readBlock(statement, [])).zones });
    const main = blocks.find(({ statement }) => statement.block?.some(({ words }) => words[0].text === 'kubernetes'));
    const port = main?.keys[0] ? portOf(main.keys[0]) : DNS_PORT;
    const ports = blocks.flatMap(({ keys }) => keys.map(portOf));
    const served = blocks.flatMap(({ keys }) => keys.filter((key) => portOf(key) === port).map(({ name }) => name));
    const zones: ZoneConfig[] = [];
    for (const { statement, keys } of blocks) {
      const own = keys.filter((key) => portOf(key) === port).map(({ name }) => name);
      if (own.length === 0) continue;
      const runnable: Statement[] = [];
      for (const line of statement.block ?? []) {
        const [{ text: name, file, line: number }] = line.words;
        const following = DIRECTIVES.get(name)?.following;
        if (following === 'ignored') continue;
        const obstacle =
          name === 'acl' ? 'acl: it would see nodes in place of pods' : yield* this.obstacleOf(statement, line, ports);
        const reason = printable(`${file}:${number}: ${obstacle}`);
        if (obstacle === undefined) runnable.push(line);
        else if (following === 'optional') notices.push(`${reason}; it is left out`);
        else {
          const touched = zonesTouchedBy(line, own).filter((zone) => own.includes(longestZone(zone, served) ?? ''));
          foreign.push(...touched.map((zone) => ({ zone, reason })));
        }
      }
      const read = yield* this.readBlock(statement, runnable);
      if (read.errors.length > 0) return unreadable(read.errors.map(formatDiagnostic));
      zones.push(...read.zones.filter((zone) => portOf(zone) === port));
    }
    if (zones.length > MAX_COREFILE_ZONES) return unreadable([`${this.file} has over ${MAX_COREFILE_ZONES} zones`]);
    if (zones.length === 0) return unreadable([`${this.file} has no server block`]);
    return { zones, foreign, faults: [], notices };
  }

  /** Keys that are not plain DNS, such as `tls://`, are left out: pods do not use them. */
  private *readBlock(
    { words }: Statement,
    block: readonly Statement[],
  ): Steps<{ zones: readonly ZoneConfig[]; errors: Diagnostic[] }> {
    const diagnostics = new Diagnostics();
    const plain = words.filter(({ text }) => !/^(?!dns:)\w+:\/\//i.test(text));
    const config = yield* readServerBlocks([{ words: plain, block }], this.options, diagnostics);
    return { zones: config?.zones ?? [], errors: errorsOf(diagnostics) };
  }

  /** Why this line would not do in our pod what it does in CoreDNS's. */
  private *obstacleOf(statement: Statement, line: Statement, ports: readonly number[]): Steps<string | undefined> {
    this.unseen = [];
    const roots = statement.block?.filter((other) => other !== line && other.words[0].text === 'root') ?? [];
    const { zones, errors } = yield* this.readBlock(statement, [...roots, line]);
    const [{ forwards, kubernetes }] = zones;
    const isCorednsItself = (target: Target): boolean =>
      target.kind === 'server' && isLoopback(target.address) && ports.includes(target.port);
    if (errors.length > 0) return errors[0].message;
    if (this.unseen.length > 0) return `this pod has no ${this.unseen[0]}`;
    if (forwards.some(({ to }) => to.some(isCorednsItself))) return 'forward: it leads to another port of CoreDNS';
    if (kubernetes && Object.keys(kubernetes.api).length > 0) return "kubernetes: it uses CoreDNS's own credentials";
    return undefined;
  }
}

export function* readFollowedCorefile(file: string, options: ReadOptions): Steps<FollowedCorefile> {
  try {
    return yield* new FollowedReader(file, options).read(options.sources.read(file));
  } catch (error) {
    if (!(error instanceof UnreadableFile)) throw error;
    return unreadable([error.message]);
  }
}
