import { dirname, isAbsolute, join, resolve } from 'node:path';
import { DNS_PORT } from '../../base/address.js';
import { UnreadableFile } from '../../base/files.js';
import { groupBy } from '../../base/lists.js';
import { inSlices, pauseIfDue } from '../../base/slices.js';
import { printable } from '../../base/text.js';
import { isWithinAny, type Name } from '../../wire/name.js';
import { type Diagnostic, Diagnostics, formatDiagnostic } from '../diagnostics.js';
import type { ZoneConfig } from '../model.js';
import type { ReadOptions } from '../read-options.js';
import type { Sources } from '../sources.js';
import { linesByName, readBlock } from './block.js';
import { readKeys } from './corefile.js';
import type { Context } from './directive.js';
import { parseServerBlocks, type Statement } from './syntax.js';

/** Each zone of the Corefile becomes one or two of the agent's, and this many still fit in its memory limit. */
const MAX_ZONES = 500;
const VARIABLE = /\{[$%]/;

export interface CorefileSource {
  readonly file: string;
  readonly clusterDomain: Name;
  /** CoreDNS's pod has other content at these paths, and below them, than ours. */
  readonly privatePaths: readonly string[];
}

export interface ServerBlock {
  readonly statement: Statement;
  readonly zones: readonly Name[];
  readonly lines: readonly Statement[];
  readonly siblings: Context['lines'];
  /** The block answers every pod's queries for its zones. Others have another port, address or view. */
  readonly isMain: boolean;
}

export const nameOf = ({ words }: Statement): string => words[0].text;
export const placeOf = ({ words: [{ file, line }] }: Statement): string => printable(`${file}:${line}`);
export const textOf = ({ words, block = [] }: Statement): string =>
  [...words.map(({ text }) => text), ...block.map(textOf)].join(' ');
export const describe = (line: Statement, remark: string): string =>
  `${placeOf(line)}: ${printable(`${nameOf(line)}: ${remark}`)}`;
/** A diagnostic begins with its directive's name, which `describe` gives too. */
export const remarkOf = ({ message }: Diagnostic): string => message.replace(/^\w+: /, '');
export const hasVariable = (text: string): boolean => VARIABLE.test(text);

const isBelow = (path: string, directory: string): boolean =>
  join(resolve(path), '/').startsWith(join(resolve(directory), '/'));

/** The cluster's Corefile was written for CoreDNS's pod. This class reads it, and notes what our pod cannot see. */
export class ClusterCorefile {
  readonly blocks: ServerBlock[] = [];
  /** The keys that are not plain DNS, such as `tls://.`. No pod's resolv.conf leads to them. */
  readonly encrypted: Statement[] = [];
  /** Why there may be more to the file than its `blocks`. */
  readonly doubts: string[] = [];
  /** Why the file cannot be read at all. It then has no blocks. */
  fault: string | undefined;
  /** The fault is in the file itself, so CoreDNS cannot load it either. */
  isInvalid = false;
  private readonly unseen: string[] = [];
  private readonly options: ReadOptions;

  /** @param isConfined Only the Corefile's own directory is mounted from CoreDNS's ConfigMaps. */
  private constructor(
    private readonly source: CorefileSource,
    sources: Sources,
    private readonly isConfined: boolean,
  ) {
    this.options = {
      clusterDomain: source.clusterDomain,
      sources: {
        exists: (path) => this.sees(path, sources.exists(path)),
        read: (path) => (this.sees(path, sources.exists(path)) ? sources.read(path) : ''),
        list: (directory) => {
          const names = sources.list(directory);
          if (source.privatePaths.some((path) => dirname(path) === resolve(directory))) this.unseen.push(directory);
          // Our pods mount this directory as CoreDNS's do, so it is known even when it is empty.
          const isCustom = resolve(directory) === resolve(dirname(source.file), 'custom');
          return this.sees(directory, names.length > 0 || isCustom) ? names : [];
        },
        // A variable stays as it was written, because our environment is not CoreDNS's.
        variable: (name) => `{$${name}}`,
      },
    };
  }

  static async read(source: CorefileSource, sources: Sources, isConfined: boolean): Promise<ClusterCorefile> {
    const corefile = new ClusterCorefile(source, sources, isConfined);
    try {
      corefile.fault = await corefile.parse(sources.read(source.file));
    } catch (error) {
      if (!(error instanceof UnreadableFile)) throw error;
      corefile.fault = error.message;
    }
    return corefile;
  }

  isPrivate(path: string): boolean {
    return this.source.privatePaths.some((each) => isBelow(path, each));
  }

  /** Reads some lines of a block. Beside the readers' diagnostics, `doubt` says what our pod cannot know. */
  async readLines(
    lines: readonly Statement[],
    { zones, siblings }: ServerBlock,
  ): Promise<{ zone: ZoneConfig; diagnostics: Diagnostic[]; doubt: string | undefined }> {
    const diagnostics = new Diagnostics();
    const { zone } = await readBlock(lines, { diagnostics, options: this.options, zones, lines: siblings });
    const [path] = this.unseen.splice(0);
    const doubt = lines.map(textOf).some(hasVariable)
      ? 'it holds a variable'
      : path && `we cannot see the ${path} of CoreDNS's pod`;
    return { zone, diagnostics: diagnostics.list(), doubt };
  }

  /** Tells whether we have the path. A private one is still read, because ours is most often the same. */
  private sees(path: string, isThere: boolean): boolean {
    if (path === '/dev/null') return true;
    const { file } = this.source;
    const isMounted = isBelow(path, dirname(file)) && (isAbsolute(path) || !isAbsolute(file));
    const isOurs = isThere && (isMounted || !this.isConfined);
    if (!isOurs || this.isPrivate(path)) this.unseen.push(path);
    return isOurs;
  }

  private async parse(text: string): Promise<string | undefined> {
    const { file, clusterDomain } = this.source;
    const diagnostics = new Diagnostics();
    const statements = (await inSlices(parseServerBlocks(text, file, this.options, diagnostics))) ?? [];
    if (this.isPrivate(file)) this.doubts.push(`CoreDNS's pod may have another ${file} than ours`);
    for (const path of this.unseen.splice(0))
      this.doubts.push(printable(`${file} imports ${path}, which we cannot see`));

    const keys: { statement: Statement; zone: Name; port: number; address: string }[] = [];
    for (const statement of statements) {
      const limits = statement.block?.filter((line) => ['bind', 'view'].includes(nameOf(line))).map(textOf);
      for (const word of statement.words) {
        if (/^(?!dns:)\w+:\/\//i.test(word.text)) this.encrypted.push({ words: [word], block: undefined });
        else if (hasVariable(word.text)) this.doubts.push(`${placeOf(statement)}: its zone or port is a variable`);
        else
          for (const { zone, port } of readKeys([word], this.options, diagnostics))
            if (keys.push({ statement, zone, port, address: `${port} ${limits}` }) > MAX_ZONES)
              return `${file} has over ${MAX_ZONES} zones`;
        await pauseIfDue();
      }
    }
    const error = diagnostics.list().find(({ severity }) => severity === 'error');
    this.isInvalid = this.doubts.length === 0 && (error !== undefined || keys.length === 0);
    if (error) return formatDiagnostic(error);
    if (keys.length + this.doubts.length === 0) return `${file} has no server block`;

    // Pods reach the address at which the cluster domain is served.
    const open = keys.filter(({ statement }) => !statement.block?.some((line) => nameOf(line) === 'view'));
    const candidates = open.filter(({ zone }) => isWithinAny(clusterDomain, [zone]));
    const main = candidates.find(({ port }) => port === DNS_PORT) ?? candidates.at(0) ?? open.at(0);
    const served = new Set<Name>();
    const isMain = ({ zone, address }: (typeof keys)[0]): boolean =>
      address === main?.address && served.size < served.add(zone).size;
    for (const ofStatement of groupBy(keys, ({ statement }) => statement)) {
      const [{ statement }] = ofStatement;
      const lines = statement.block ?? [];
      const marked = ofStatement.map((key) => ({ zone: key.zone, isMain: isMain(key) }));
      for (const alike of groupBy(marked, (key) => key.isMain)) {
        const zones = alike.map(({ zone }) => zone);
        this.blocks.push({ statement, zones, lines, siblings: linesByName(lines), isMain: alike[0].isMain });
      }
    }
    return undefined;
  }
}
