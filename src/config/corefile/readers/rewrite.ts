import { parseWhole } from '../../../base/units.js';
import { parseName } from '../../../wire/name.js';
import { MAX_TTL, RCODE_MASK, rcodes, types } from '../../../wire/protocol.js';
import { type AnswerRewrite, MATCH_KINDS, type NameMatch, type RewriteRule } from '../../model.js';
import type { Directive } from '../directive.js';

function absolute(text: string): string {
  return (text.endsWith('.') ? text : `${text}.`).toLowerCase();
}

/** The text to match or to put in its place. As in CoreDNS it gets a final dot, even a prefix or a substring. */
function readPart(directive: Directive, kind: NameMatch['kind']): string {
  if (kind === 'exact') return directive.parsed('a domain name', parseName, 'correct it') ?? '';
  return absolute(directive.word('the text'));
}

/** @param following How many words the rule has after the text to match. */
function readMatch(directive: Directive, following = 1): NameMatch {
  const kind = directive.remaining > following + 1 ? directive.choice(MATCH_KINDS) : 'exact';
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

/** Reads `30`, `30-300`, `-300` or `30-`. */
function parseTtlRange(text: string): { min: number; max: number } | undefined {
  const [low, high = low, extra] = text.split('-');
  const min = low === '' ? 0 : parseWhole(low, 0, MAX_TTL);
  const max = high === '' ? MAX_TTL : parseWhole(high, 0, MAX_TTL);
  const valid = min !== undefined && max !== undefined && min <= max && extra === undefined && low + high !== '';
  return valid ? { min, max } : undefined;
}

function readRcode(directive: Directive): number {
  const parse = (text: string): number | undefined => parseWhole(String(rcodes.parse(text) ?? text), 0, RCODE_MASK);
  return directive.parsed('an rcode', parse, 'write a name such as SERVFAIL, or a number up to 15') ?? 0;
}

export function readRewrite(directive: Directive): RewriteRule | undefined {
  directive.flattenBlock();
  const stop = directive.optional(['stop', 'continue']) !== 'continue';
  const other = directive.optional(['class', 'edns0']);
  if (other)
    return directive.fail(
      `${other} rules are not supported`,
      'remove it, or forward its zone to a CoreDNS that runs it',
    );
  const field = directive.choice(['name', 'type', 'ttl', 'rcode', 'cname']);
  if (field === 'rcode')
    return { stop, field, match: readMatch(directive, 2), from: readRcode(directive), to: readRcode(directive) };
  if (field === 'cname') {
    const target = readMatch(directive);
    return { stop, field, target, to: readPart(directive, target.kind) };
  }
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
