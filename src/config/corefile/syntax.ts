import { dirname, isAbsolute, join } from 'node:path';
import { UnreadableFile } from '../../base/files.js';
import type { Steps } from '../../base/slices.js';
import { quote } from '../../base/text.js';
import type { Diagnostics } from '../diagnostics.js';
import { ACL_ACTIONS } from '../model.js';
import type { ReadOptions } from '../read-options.js';
import { zoneCount } from '../zone-names.js';
import { isBrace, type Token, tokenize } from './tokens.js';

const MAX_IMPORT_DEPTH = 16;
const MAX_BLOCK_DEPTH = 8;
/** The limit counts every import, which stops snippets that import each other many times over. */
const MAX_TOKENS = 200_000;
const MAX_IMPORTS = 2000;
/** A network such as 10.0.0.0/9 stands for 128 zones. */
const MAX_EXTRA_ZONES = 20_000;

/** A line's words, and the block that it opens. */
export interface Statement {
  readonly words: readonly Token[];
  readonly block: readonly Statement[] | undefined;
}

interface Pending {
  readonly token: Token;
  /** The token came through these files and snippets. */
  readonly imports: readonly string[];
}

class TooLarge extends Error {}

function wildcardMatcher(pattern: string): (name: string) => boolean {
  const [prefix, suffix] = pattern.split('*');
  // A ConfigMap volume holds `..data` and its like beside the real files.
  return (name) =>
    !name.startsWith('..') && name.length >= pattern.length - 1 && name.startsWith(prefix) && name.endsWith(suffix);
}

/** Reads tokens into statements, and fills in imports as it meets them. */
class Parser {
  /** The tokens are held in reverse, so that an import can be put in front of them cheaply. */
  private readonly pending: Pending[] = [];
  private readonly snippets = new Map<string, Token[]>();
  private tokenCount = 0;
  private importCount = 0;
  private extraZones = 0;

  constructor(
    private readonly mainFile: string,
    private readonly options: ReadOptions,
    private readonly diagnostics: Diagnostics,
  ) {}

  *insert(tokens: readonly Token[], imports: readonly string[]): Steps<void> {
    this.tokenCount += tokens.length;
    if (this.tokenCount > MAX_TOKENS)
      this.giveUp(tokens[0], `with its imports the Corefile has over ${MAX_TOKENS} words`);
    for (let index = tokens.length - 1; index >= 0; index--) {
      this.pending.push({ token: index === 0 ? { ...tokens[0], startsLine: true } : tokens[index], imports });
      yield;
    }
  }

  *serverBlocks(): Steps<Statement[]> {
    const blocks: Statement[] = [];
    for (let first = yield* this.statementStart(); first; first = yield* this.statementStart()) {
      if (isBrace(first, '}')) {
        this.diagnostics.error(this.take(), 'this "}" closes nothing', 'remove it');
        continue;
      }
      const words = this.line();
      while (words.at(-1)?.text.endsWith(',') && this.peek() && !this.atBrace())
        for (const word of this.line()) words.push(word);
      const snippet = words.length === 1 ? /^\((.+)\)$/.exec(first.text)?.[1] : undefined;
      if (words.length === 0)
        this.diagnostics.error(first, 'this block names no zone', 'write one before "{", such as .:53');
      if (snippet && isBrace(this.peek(), '{')) yield* this.defineSnippet(snippet, this.take());
      else if (isBrace(this.peek(), '{')) blocks.push({ words, block: yield* this.block(this.take(), 1) });
      else if (blocks.length === 0) blocks.push({ words, block: yield* this.block(undefined, 1) });
      else
        this.diagnostics.error(
          first,
          `${quote(first.text)} stands outside any server block`,
          'move it into a block, or put " {" after a zone',
        );
    }
    return blocks;
  }

  private giveUp(token: Token, fault: string): never {
    this.diagnostics.error(token, fault, 'simplify it');
    throw new TooLarge();
  }

  private peek(): Token | undefined {
    return this.pending.at(-1)?.token;
  }

  private take(): Token {
    return this.pending.splice(-1)[0].token;
  }

  private atBrace(): boolean {
    return isBrace(this.peek(), '{') || isBrace(this.peek(), '}');
  }

  private line(): Token[] {
    const words: Token[] = [];
    while (this.peek() && !this.atBrace() && (words.length === 0 || !this.peek()?.startsLine)) words.push(this.take());
    // The networks of an acl's policy are sources, and not zones.
    if (!ACL_ACTIONS.some((action) => action === words.at(0)?.text.toLowerCase())) this.countZones(words);
    return words;
  }

  private countZones(words: readonly Token[]): void {
    for (const word of words) {
      for (const text of word.text.split(',')) this.extraZones += zoneCount(text) - 1;
      if (this.extraZones > MAX_EXTRA_ZONES)
        this.giveUp(word, `its networks stand for over ${MAX_EXTRA_ZONES} reverse zones`);
    }
  }

  private *statementStart(): Steps<Token | undefined> {
    yield;
    while (this.peek()?.text === 'import') {
      const imports = this.pending.at(-1)?.imports ?? [];
      yield* this.fillImport(this.line(), imports);
    }
    return this.peek();
  }

  /** With no opening brace, a lone block runs to the end of the file. */
  private *block(opening: Token | undefined, depth: number): Steps<Statement[]> {
    if (opening && depth > MAX_BLOCK_DEPTH) this.giveUp(opening, `blocks are nested more than ${MAX_BLOCK_DEPTH} deep`);
    const statements: Statement[] = [];
    for (let first = yield* this.statementStart(); first; first = yield* this.statementStart()) {
      if (isBrace(first, '}')) {
        if (!opening) return statements;
        this.take();
        return statements;
      }
      const words = this.line();
      const block = isBrace(this.peek(), '{') ? yield* this.block(this.take(), depth + 1) : undefined;
      if (words.length > 0) statements.push({ words, block });
      else this.diagnostics.error(first, 'this "{" follows no directive', 'remove it and its "}"');
    }
    if (opening) this.diagnostics.error(opening, 'this "{" is never closed', 'add the missing "}"');
    return statements;
  }

  private *defineSnippet(name: string, opening: Token): Steps<void> {
    const tokens: Token[] = [];
    let depth = 1;
    while (this.peek()) {
      const token = this.take();
      depth += Number(isBrace(token, '{')) - Number(isBrace(token, '}'));
      if (depth === 0) break;
      tokens.push(token);
      yield;
    }
    if (depth > 0) this.diagnostics.error(opening, 'this "{" is never closed', 'add the missing "}"');
    if (this.snippets.has(name))
      this.diagnostics.error(opening, `the snippet ${quote(name)} is defined twice`, 'rename one');
    this.snippets.set(name, tokens);
  }

  private *fillImport([keyword, target, extra]: Token[], imports: readonly string[]): Steps<void> {
    if (!target || extra) {
      this.diagnostics.error(keyword, 'import takes one snippet, file or pattern', 'write import NAME');
      return;
    }
    if (imports.length > MAX_IMPORT_DEPTH)
      this.giveUp(keyword, `imports are nested more than ${MAX_IMPORT_DEPTH} deep`);
    const snippet = this.snippets.get(target.text);
    for (const source of snippet ? [`(${target.text})`] : this.filesOf(target).reverse()) {
      if (++this.importCount > MAX_IMPORTS) this.giveUp(keyword, `there are more than ${MAX_IMPORTS} imports`);
      if (imports.includes(source))
        this.diagnostics.error(keyword, `${quote(source)} imports itself: an import cycle`, 'remove this import');
      else yield* this.insert(snippet ?? (yield* this.readFile(source, target)), [...imports, source]);
    }
  }

  private filesOf(target: Token): string[] {
    const start = (target.file === this.mainFile && this.options.importDirectory) || dirname(target.file);
    const path = isAbsolute(target.text) ? target.text : join(start, target.text);
    const glob = /^(.*\/)?([^/]*\*[^/]*)(\/.*)?$/.exec(path);
    if (!glob) return [path];
    if (/\*.*\*|[?[{]/.test(path)) {
      const fault = 'an import pattern may hold only one "*", and no other wildcard';
      return this.diagnostics.error(target, fault, 'use several imports') ?? [];
    }
    const [, directory = '.', pattern, rest = ''] = glob;
    const names = this.options.sources.list(directory).filter(wildcardMatcher(pattern));
    if (names.length === 0)
      this.diagnostics.warning(target, `no file matches ${quote(target.text)}`, 'none, if these files are optional');
    return names.map((name) => join(directory, name, rest));
  }

  private *readFile(path: string, target: Token): Steps<Token[]> {
    try {
      return yield* tokenize(this.options.sources.read(path), path, this.options.sources, this.diagnostics);
    } catch (error) {
      if (!(error instanceof UnreadableFile)) throw error;
      const severity = error.missing && this.options.offline ? 'warning' : 'error';
      this.diagnostics[severity](
        target,
        `import: ${error.message}`,
        'check the path; a snippet must be defined before its use',
      );
      return [];
    }
  }
}

/** The server blocks of a Corefile, with its imports and snippets filled in. Undefined if it is beyond the limits. */
export function* parseServerBlocks(
  text: string,
  file: string,
  options: ReadOptions,
  diagnostics: Diagnostics,
): Steps<Statement[] | undefined> {
  const parser = new Parser(file, options, diagnostics);
  try {
    yield* parser.insert(yield* tokenize(text, file, options.sources, diagnostics), [file]);
    return yield* parser.serverBlocks();
  } catch (error) {
    if (error instanceof TooLarge) return undefined;
    throw error;
  }
}
