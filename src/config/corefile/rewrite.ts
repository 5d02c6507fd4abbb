import { parseWhole } from '../../base/units.js';
import { parseName } from '../../wire/name.js';
import { types } from '../../wire/protocol.js';
import { MAX_TTL } from '../defaults.js';
import { type AnswerRewrite, MATCH_KINDS, type NameMatch, type RewriteRule } from '../model.js';
import type { Directive } from './directive.js';

function absolute(text: string): string {
  return (text.endsWith('.') ? text : `${text}.`).toLowerCase();
}

/** The text to match or to put in its place. A whole name or a suffix gets its final dot. */
function readPart(directive: Directive, kind: NameMatch['kind']): string {
  if (kind === 'exact') return directive.parsed('a domain name', parseName, 'correct it') ?? '';
  const word = directive.word('the text');
  return kind === 'prefix' || kind === 'substring' ? word.toLowerCase() : absolute(word);
}

function readMatch(directive: Directive): NameMatch {
  const kind = directive.remaining > 2 ? directive.choice(MATCH_KINDS) : 'exact';
  return { kind, text: kind === 'regex' ? directive.pattern() : readPart(directive, kind) };
}

function readNameRule(directive: Directive, stop: boolean): RewriteRule {
  const match = readMatch(directive);
  const to = readPart(directive, match.kind);
  const answers: AnswerRewrite[] = [];
  let restore = match.kind === 'exact';
  if (directive.remaining > 0) directive.choice(['answer']);
  while (directive.remaining > 0) {
    directive.optional(['answer']);
    const part = directive.choice(['auto', 'name', 'value']);
    if (part === 'auto') restore = true;
    else answers.push({ part, pattern: directive.pattern(), to: absolute(directive.word('the replacement')) });
  }
  return { stop, field: 'name', match, to, restore, answers };
}

/** `30`, `30-300`, `-300` or `30-`. */
function parseTtlRange(text: string): { min: number; max: number } | undefined {
  const [low, high = low, extra] = text.split('-');
  const min = low === '' ? 0 : parseWhole(low, 0, MAX_TTL);
  const max = high === '' ? MAX_TTL : parseWhole(high, 0, MAX_TTL);
  const valid = min !== undefined && max !== undefined && min <= max && extra === undefined && low + high !== '';
  return valid ? { min, max } : undefined;
}

export function readRewrite(directive: Directive): RewriteRule | undefined {
  directive.flattenBlock();
  const stop = directive.optional(['stop', 'continue']) !== 'continue';
  const other = directive.optional(['class', 'edns0', 'rcode', 'cname']);
  if (other) return directive.fail(`${other} rules are not supported`, 'remove it; name, type and ttl rules are');
  const field = directive.choice(['name', 'type', 'ttl']);
  if (field === 'name') return readNameRule(directive, stop);
  if (field === 'type') {
    return {
      stop,
      field,
      from: directive.mnemonic('a record type', types),
      to: directive.mnemonic('a record type', types),
    };
  }
  const match = readMatch(directive);
  const range = directive.parsed('a TTL or a range', parseTtlRange, 'write 30, 30-300, -300 or 30-');
  return range && { stop, field, match, ...range };
}
