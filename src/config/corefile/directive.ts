import { isAbsolute, join } from 'node:path';
import { messageOf } from '../../base/errors.js';
import { Pattern } from '../../base/pattern.js';
import { atOnce, type Steps } from '../../base/slices.js';
import { quote, suggest } from '../../base/text.js';
import { parseDuration, parseWhole } from '../../base/units.js';
import type { Name } from '../../wire/name.js';
import type { Mnemonics } from '../../wire/protocol.js';
import type { Diagnostics } from '../diagnostics.js';
import type { HttpConfig, ZoneConfig } from '../model.js';
import type { ReadOptions } from '../read-options.js';
import { parseZones, slipInZone } from '../zone-names.js';
import type { Statement } from './syntax.js';

export interface Context {
  readonly diagnostics: Diagnostics;
  readonly options: ReadOptions;
  /** The zones of the enclosing server block. */
  readonly zones: readonly Name[];
  /** The last line of each directive in that block. */
  readonly lines: ReadonlyMap<string, Statement>;
}

type OptionReaders = Record<string, (option: Directive) => unknown>;

/** A model's part while its options are being read. */
export type Draft<T> = { -readonly [Key in keyof T]: T[Key] };

const MAX_DURATION_MS = 0x7fffffff;

/**
 * A directive or one of its options, read word by word. A reader that finds a fault reports it and returns a harmless
 * value, so that reading goes on and every fault is found.
 */
export class Directive {
  readonly name: string;
  /** The words are held in reverse, because taking the first of a long array would move all the others. */
  private words: string[];
  private blockRead = false;
  private failed = false;
  /** The zones of this line that have one label, and so may be options that belong in its block. */
  private readonly bareZones: string[] = [];

  constructor(
    readonly statement: Statement,
    readonly context: Context,
    private readonly parent?: Directive,
  ) {
    this.words = statement.words.map(({ text }) => text).reverse();
    this.name = this.words.pop() ?? '';
  }

  get remaining(): number {
    return this.words.length;
  }

  fail(fault: string, fix: string): undefined {
    // What follows a fault on the same line is most often its echo.
    if (!this.failed) this.context.diagnostics.error(this.statement.words[0], this.located(fault), fix);
    this.failed = true;
  }

  warn(fault: string, fix: string): void {
    this.context.diagnostics.warning(this.statement.words[0], this.located(fault), fix);
  }

  notice(remark: string): void {
    this.context.diagnostics.notice(this.statement.words[0], this.located(remark));
  }

  /** Accepts the rest of this line, and its block, as having no meaning for us. */
  withoutEffect(reason: string): void {
    this.skip();
    this.notice(`this has no effect: ${reason}`);
  }

  unsupported(fix: string): undefined {
    this.skip();
    return this.fail('this is not supported', fix);
  }

  peek(): string | undefined {
    return this.words.at(-1);
  }

  word(what: string): string {
    return this.words.pop() ?? this.fail(`${what} is missing`, 'add it') ?? '';
  }

  /** Finds another directive of the same server block, whether it comes earlier or later. */
  sibling(name: string): Statement | undefined {
    return this.context.lines.get(name);
  }

  /** A relative path starts from the block's `root`, or else from the working directory. */
  path(what: string): string {
    const path = this.word(what);
    const root = this.sibling('root')?.words[1]?.text;
    return root === undefined || isAbsolute(path) ? path : join(root, path);
  }

  rest(): string[] {
    return this.words.splice(0).reverse();
  }

  /** Takes the next word if it is one of the choices. */
  optional<Choice extends string>(choices: readonly Choice[]): Choice | undefined {
    const choice = choices.find((known) => known === this.peek()?.toLowerCase());
    if (choice) this.words.pop();
    return choice;
  }

  parsed<T>(what: string, parse: (text: string) => T | undefined, fix: string): T | undefined {
    const word = this.word(what);
    return parse(word) ?? this.fail(`${quote(word)} is not ${what}`, fix);
  }

  choice<Choice extends string>(choices: readonly Choice[]): Choice {
    const find = (text: string): Choice | undefined => choices.find((known) => known === text.toLowerCase());
    return this.parsed('a known value', find, suggest(this.peek() ?? '', choices)) ?? choices[0];
  }

  mnemonic(what: string, table: Mnemonics): number {
    return this.parsed(what, table.parse, suggest(this.peek() ?? '', table.names)) ?? 0;
  }

  whole(min: number, max: number): number {
    return this.parsed(`a number from ${min} to ${max}`, (text) => parseWhole(text, min, max), 'correct it') ?? min;
  }

  duration(max = MAX_DURATION_MS): number {
    const value = this.parsed('a duration', parseDuration, 'write it with a unit, such as 500ms or 30s') ?? 0;
    return value <= max ? value : (this.fail(`it is longer than ${Math.floor(max / 1000)}s`, 'shorten it') ?? 0);
  }

  /** The rest of the line as zones, or the fallback if there is none. */
  zones(fallback: readonly Name[]): readonly Name[] {
    return this.remaining === 0 ? fallback : this.each(() => this.zone()).flat();
  }

  /** Reads one zone, or a network's reverse zones. A faulty one is skipped, because in CoreDNS it matches no name. */
  zone(fix = 'write a domain name or a network such as 10.0.0.0/8'): Name[] {
    const word = this.word('a zone');
    const zones = parseZones(word);
    if (!zones) this.warn(`${quote(word)} is not a zone, so it is skipped`, fix);
    else this.checkZone(word);
    return zones ?? [];
  }

  checkZone(word: string): void {
    const slip = slipInZone(word);
    if (slip) this.object(...slip);
    if (!word.includes('.')) this.bareZones.push(word);
  }

  /** `validate` refuses the line. A server only warns, because CoreDNS runs it and every other name would suffer. */
  object(fault: string, fix: string): void {
    if (this.context.options.offline) this.fail(fault, fix);
    else this.warn(fault, fix);
  }

  /** Warns of the rest of this line and of its block, where CoreDNS passes over them. */
  skipSurplus(): void {
    const surplus = this.peek() ?? this.statement.block?.at(0)?.words[0].text;
    if (surplus !== undefined) this.warn(`${quote(surplus)} is not expected here, so it is skipped`, 'remove it');
    this.skip();
  }

  /** Reads the rest of the line, which must not be empty. */
  each<T>(read: () => T): T[] {
    const values = [read()];
    while (this.remaining > 0) values.push(read());
    return values;
  }

  pattern(): string {
    const source = this.word('a regular expression');
    try {
      new Pattern(source).compile();
    } catch (error) {
      this.fail(`${quote(source)} is not a usable regular expression: ${messageOf(error)}`, "use Go's (RE2) syntax");
    }
    return source;
  }

  /** Checks a file that a stage will read. It is not read here, so that no key ends up in the saved configuration. */
  requireFile(path: string, whenMissing: 'warn' | 'fail' = 'fail'): boolean {
    const { sources, offline } = this.context.options;
    if (sources.exists(path)) return true;
    this[offline ? 'warn' : whenMissing](`there is no file ${quote(path)}`, 'make sure that the server has it');
    return false;
  }

  /** Reads each line of the block with the reader of its name, in any letter case, or else with `other`. */
  options(readers: OptionReaders, other?: (option: Directive) => void): void {
    atOnce(this.optionSteps(readers, other));
  }

  /** Works like `options`, for a block that may be long. */
  *optionSteps(readers: OptionReaders, other?: (option: Directive) => void): Steps<void> {
    this.blockRead = true;
    for (const word of this.bareZones.filter((each) => Object.hasOwn(readers, each)))
      this.object(`the option ${word} is read as a zone's name here`, 'put it in { } after this line');
    for (const statement of this.statement.block ?? []) {
      const option = new Directive(statement, this.context, this);
      const name = option.name.toLowerCase();
      if (Object.hasOwn(readers, name)) readers[name](option);
      else if (other) other(option);
      else option.fail('unknown option', suggest(option.name, Object.keys(readers)));
      option.finish();
      yield;
    }
  }

  /** Treats the block's words as going on with this line, as `rewrite` does. */
  flattenBlock(): void {
    this.blockRead = true;
    const { block = [] } = this.statement;
    if (block.some((statement) => statement.block))
      this.fail('its block cannot hold another', 'remove the inner braces');
    const more = block.flatMap(({ words }) => words.map(({ text }) => text));
    this.words = more.reverse().concat(this.words);
  }

  /** Reports whatever was not read, so that nothing is ignored silently. */
  finish(): void {
    if (this.remaining > 0)
      this.fail(`${quote(this.peek() ?? '')} is not expected here`, 'remove it, or move it to a line of its own');
    if (this.blockRead || this.failed) return;
    for (const statement of this.statement.block ?? []) {
      new Directive(statement, this.context, this).fail('unknown option', `remove it: ${this.name} takes none`);
    }
  }

  private skip(): void {
    this.rest();
    this.blockRead = true;
  }

  private located(message: string): string {
    const name = /^[\w.:-]{1,64}$/.test(this.name) ? this.name : quote(this.name);
    return `${this.parent ? `${this.parent.name} ` : ''}${name}: ${message}`;
  }
}

/** A block gathers what the directives of one server block say. */
export interface Block {
  readonly zone: Draft<ZoneConfig>;
  readonly bind: string[];
  readonly except: string[];
  readonly http: HttpConfig[];
  lameduckMs?: number;
}
