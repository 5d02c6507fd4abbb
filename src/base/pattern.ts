import type * as Re2 from 're2js';
import { require } from './package.js';

const MAX_PATTERN_LENGTH = 1000;
/** A match takes at most one step for each instruction and byte of the name. */
const MAX_PATTERN_INSTRUCTIONS = 2000;

export interface PatternMatch {
  /** The first item is the whole match, and the capture groups follow. */
  readonly groups: readonly string[];
  readonly named: ReadonlyMap<string, string>;
}

/** A Pattern is a regular expression in Go's syntax. RE2 matches in linear time, so no query can stall the server. */
export class Pattern {
  private compiled: Re2.RE2JS | undefined;

  constructor(private readonly source: string) {}

  /** Loads RE2 and compiles the expression, once. Throws if the expression is wrong or too large. */
  compile(): Re2.RE2JS {
    if (this.compiled) return this.compiled;
    if (this.source.length > MAX_PATTERN_LENGTH) throw new Error(`it is longer than ${MAX_PATTERN_LENGTH} characters`);
    const { RE2JS }: typeof Re2 = require('re2js');
    const compiled = RE2JS.compile(this.source);
    if (compiled.programSize() > MAX_PATTERN_INSTRUCTIONS) {
      throw new Error(`it compiles to more than ${MAX_PATTERN_INSTRUCTIONS} instructions`);
    }
    this.compiled = compiled;
    return compiled;
  }

  match(text: string): PatternMatch | undefined {
    const compiled = this.compile();
    const matcher = compiled.matcher(text);
    if (!matcher.find()) return undefined;
    const groups = Array.from({ length: compiled.groupCount() + 1 }, (_, index) => matcher.group(index) ?? '');
    const named = new Map(Object.entries(compiled.namedGroups()).map(([name, index]) => [name, groups[Number(index)]]));
    return { groups, named };
  }
}
