import * as jsonc from 'jsonc-parser';
import type { Steps } from '../../base/slices.js';
import { quote, suggest } from '../../base/text.js';
import { parseDuration, parseWhole } from '../../base/units.js';
import type { Diagnostics, SourcePosition } from '../diagnostics.js';

const MAX_JSON_DEPTH = 16;
/** Editors use this key to find help for the file. It is no setting. */
export const SCHEMA_KEY = '$schema';

const SYNTAX_FAULTS: Record<string, [fault: string, fix: string]> = {
  InvalidSymbol: ['unexpected text', 'put keys and words in straight double quotes'],
  PropertyNameExpected: ['a key is expected', 'write the key in straight double quotes'],
  ValueExpected: ['a value is expected', 'add the value, or remove the extra comma'],
  ColonExpected: ['a colon is missing', 'put ":" after the key'],
  CommaExpected: ['a comma is missing', 'put "," after the value before this'],
  CloseBraceExpected: ['an object is never closed', 'add the missing "}"'],
  CloseBracketExpected: ['a list is never closed', 'add the missing "]"'],
  EndOfFileExpected: ['there is text after the end of the configuration', 'remove it, or the extra "}" before it'],
  UnexpectedEndOfString: ['a string is never closed', 'add the closing quote'],
  UnexpectedEndOfComment: ['a comment is never closed', 'add "*/"'],
};

/** Letter case, underscores and hyphens do not tell keys or values apart. */
export function looseForm(word: string): string {
  return word.trim().toLowerCase().replace(/[_-]/g, '');
}

interface Document {
  readonly diagnostics: Diagnostics;
  positionOf(offset: number): SourcePosition;
}

/** A JSON value that knows where it stands. Its readers report a fault there, and return undefined. */
export class Value {
  constructor(
    private readonly node: jsonc.Node,
    private readonly document: Document,
    /** The path is written as in `kubeDNSOverrides["."].protocol`. */
    readonly path: string,
    private readonly keyOffset = node.offset,
  ) {}

  get type(): jsonc.NodeType {
    return this.node.type;
  }

  get position(): SourcePosition {
    return this.document.positionOf(this.keyOffset);
  }

  reportingTo(diagnostics: Diagnostics): Value {
    return new Value(this.node, { ...this.document, diagnostics }, this.path, this.keyOffset);
  }

  fail(fault: string, fix: string): undefined {
    return this.document.diagnostics.error(this.position, this.located(fault), fix);
  }

  warn(fault: string, fix: string): void {
    this.document.diagnostics.warning(this.position, this.located(fault), fix);
  }

  notice(remark: string): void {
    this.document.diagnostics.notice(this.position, this.located(remark));
  }

  /** An object's members as written, repeated keys included. */
  entries(): [key: string, value: Value][] | undefined {
    if (this.type !== 'object') return this.fail(`${this.shown()} is not an object`, 'write { "key": value, ... }');
    return (this.node.children ?? []).flatMap((property) => {
      const [keyNode, valueNode] = property.children ?? [];
      if (!valueNode) return [];
      const key: string = keyNode.value;
      const step = /^[a-z_]\w{0,63}$/i.test(key) ? `${this.path && '.'}${key}` : `[${quote(key)}]`;
      return [[key, new Value(valueNode, this.document, this.path + step, keyNode.offset)]];
    });
  }

  /** An object's members under the given spelling of their keys. A null counts as left out, as in Azure's output. */
  fields<Key extends string>(keys: readonly Key[]): Partial<Record<Key, Value>> | undefined {
    const entries = this.entries();
    if (!entries) return undefined;
    const fields: Partial<Record<Key, Value>> = {};
    for (const [written, value] of entries) {
      if (written === SCHEMA_KEY) continue;
      const key = keys.find((known) => looseForm(known) === looseForm(written));
      const earlier = key && fields[key];
      if (!key) value.fail(`unknown key ${quote(written)}`, suggest(written, keys));
      else if (earlier) value.fail(`${key} is given twice (also on line ${earlier.position.line})`, 'keep one');
      else if (value.type !== 'null') fields[key] = value;
    }
    return fields;
  }

  /** A list's items. One value stands for a list of one. */
  items(): Value[] {
    if (this.type !== 'array') return [this];
    return (this.node.children ?? []).map((child, index) => new Value(child, this.document, `${this.path}[${index}]`));
  }

  text(): string | undefined {
    return this.type === 'string'
      ? this.scalar()
      : this.fail(`${this.shown()} is not text`, 'write it in double quotes');
  }

  parsed<T>(parse: (text: string) => T | undefined, what: string, fix: string): T | undefined {
    const value = this.type === 'string' || this.type === 'number' ? parse(this.scalar()) : undefined;
    return value ?? this.fail(`${this.shown()} is not ${what}`, fix);
  }

  choice<Choice extends string>(choices: readonly Choice[], aliases: Record<string, Choice> = {}): Choice | undefined {
    const known = [...choices.map((choice) => [choice, choice] as const), ...Object.entries(aliases)];
    const find = (text: string): Choice | undefined => known.find(([word]) => looseForm(word) === looseForm(text))?.[1];
    return this.parsed(find, 'a known value', suggest(this.scalar(), choices));
  }

  whole(max: number): number | undefined {
    const parse = (text: string): number | undefined => parseWhole(text.replace(/\.0{1,2}$/, ''), 0, max);
    return this.parsed(parse, `a whole number from 0 to ${max}`, 'write digits only, without a unit or separators');
  }

  duration(): number | undefined {
    return this.parsed(parseDuration, 'a duration', 'write it with a unit, such as "30s" or "1h30m"');
  }

  flag(): boolean | undefined {
    const word = this.scalar().toLowerCase();
    return word === 'true' || word === 'false'
      ? word === 'true'
      : this.fail(`${this.shown()} is not true or false`, 'write true or false');
  }

  private scalar(): string {
    return String(this.node.value ?? '').trim();
  }

  private shown(): string {
    if (this.type === 'object' || this.type === 'array') return this.type === 'array' ? 'a list' : 'an object';
    return this.type === 'string' ? quote(this.node.value) : String(this.node.value);
  }

  private located(message: string): string {
    return this.path ? `${this.path}: ${message}` : message;
  }
}

const STRING_OR_COMMENT = /"(?:[^"\\\n]|\\.)*"?|\/\/.*|\/\*[\s\S]*?(?:\*\/|$)|#.*|[\u00a0\u200b\ufeff]/g;

/** Blanks `#` comments and the odd spaces that pasting brings, which the parser does not know. Offsets stay. */
function withoutExtras(text: string): string {
  return text.replace(STRING_OR_COMMENT, (match) => ('"/'.includes(match[0]) ? match : ' '.repeat(match.length)));
}

/** The parser recurses, so depth is checked before it runs. */
function* offsetOfExcessDepth(text: string): Steps<number | undefined> {
  const scanner = jsonc.createScanner(text, true);
  for (let depth = 0; scanner.getPosition() < text.length; ) {
    yield;
    scanner.scan();
    const first = text[scanner.getTokenOffset()];
    if (first === '}' || first === ']') depth = Math.max(depth - 1, 0);
    if ((first === '{' || first === '[') && ++depth > MAX_JSON_DEPTH) return scanner.getTokenOffset();
  }
  return undefined;
}

function lineFinder(text: string): (offset: number) => number {
  const starts = [0, ...Array.from(text.matchAll(/\n/g), (match) => match.index + 1)];
  return (offset) => {
    let low = 0;
    for (let high = starts.length; high - low > 1; ) {
      const middle = (low + high) >> 1;
      if (starts[middle] <= offset) low = middle;
      else high = middle;
    }
    return low + 1;
  };
}

/** Parses JSON with comments and trailing commas. After a syntax error, only a tolerant caller gets what could be read. */
export function* parseDocument(
  source: string,
  file: string,
  diagnostics: Diagnostics,
  { isTolerant = false } = {},
): Steps<Value | undefined> {
  const text = withoutExtras(source);
  const lineOf = lineFinder(text);
  const positionOf = (offset: number): SourcePosition => ({
    file,
    line: lineOf(Math.min(offset, text.trimEnd().length)),
  });
  const tooDeep = yield* offsetOfExcessDepth(text);
  if (tooDeep !== undefined) {
    return diagnostics.error(positionOf(tooDeep), `nested more than ${MAX_JSON_DEPTH} deep`, 'check the brackets');
  }
  const errors: jsonc.ParseError[] = [];
  let root: jsonc.Node | undefined;
  try {
    root = jsonc.parseTree(text, errors, { allowTrailingComma: true });
  } catch {
    // Mismatched brackets can nest deeper than they look. The errors found so far say where.
  }
  let lastLine = 0;
  for (const { error, offset, length } of errors.slice(0, 100)) {
    const position = positionOf(offset);
    // One slip makes the parser stumble several times on its line.
    if (position.line === lastLine) continue;
    lastLine = position.line;
    const [fault, fix] = SYNTAX_FAULTS[jsonc.printParseErrorCode(error)] ?? ['a malformed value', 'correct it'];
    diagnostics.error(
      position,
      `not valid JSON: ${fault}${length ? ` at ${quote(text.slice(offset, offset + length))}` : ''}`,
      fix,
    );
  }
  return root && (errors.length === 0 || isTolerant) ? new Value(root, { diagnostics, positionOf }, '') : undefined;
}
