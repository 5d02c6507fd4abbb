import { andThen } from '../base/maybe-async.js';
import { Pattern } from '../base/pattern.js';
import type { NameMatch, RewriteRule } from '../config/model.js';
import { failure, mapSections, remakeAnswer } from '../wire/answer.js';
import type { ResourceRecord } from '../wire/message.js';
import { isValidName, isWithin, type Name, overlaps } from '../wire/name.js';
import { Flag, Rcode } from '../wire/protocol.js';
import { mapTargets } from '../wire/records.js';
import { spelledQuestion } from './alias.js';
import type { Stage } from './stage.js';

/** The new name, or undefined if the rule does not match. */
type Replacer = (name: Name) => string | undefined;
type RecordEdit = (record: ResourceRecord) => ResourceRecord;

/** A query on its way through the rules, and what is to be done to the records of its answer. */
interface Rewriting {
  name: Name;
  type: number;
  readonly edits: RecordEdit[];
}

function replacer({ kind, text }: NameMatch, to: string): Replacer {
  switch (kind) {
    case 'exact':
      return (name) => (name === text ? to : undefined);
    case 'prefix':
      return (name) => (name.startsWith(text) ? to + name.slice(text.length) : undefined);
    case 'suffix':
      return (name) => (name.endsWith(text) ? name.slice(0, -text.length) + to : undefined);
    case 'substring':
      return (name) => (name.includes(text) ? name.split(text).join(to) : undefined);
    case 'regex': {
      const pattern = new Pattern(text);
      return (name) => {
        const groups = pattern.match(name)?.groups;
        return groups && to.replace(/\{(\d+)\}/g, (written, index) => groups[Number(index)] ?? written);
      };
    }
  }
}

/** Applies a replacer to a name in a record, and leaves the name alone if the result is none. */
function onNames(replace: Replacer, part: 'name' | 'value'): RecordEdit {
  const apply = (name: Name): Name => {
    const replaced = replace(name.toLowerCase());
    return replaced !== undefined && isValidName(replaced) ? replaced : name;
  };
  return part === 'name'
    ? (record) => ({ ...record, name: apply(record.name) })
    : (record) => mapTargets(record, apply);
}

/** Undoes a rewrite in the answer: for the name itself, and for names below it such as SRV targets. */
function restoring(original: Name, rewritten: Name, match: NameMatch, to: string): RecordEdit[] {
  if (match.kind === 'exact') return [onNames(replacer({ kind: 'exact', text: rewritten }, original), 'name')];
  const back: Replacer =
    match.kind === 'suffix'
      ? replacer({ kind: 'suffix', text: to }, match.text)
      : (name) => (isWithin(name, rewritten) ? name.slice(0, -rewritten.length) + original : undefined);
  return [onNames(back, 'name'), onNames(back, 'value')];
}

/** Returns a step that tells whether its rule matched. */
function compile(rule: RewriteRule): (rewriting: Rewriting) => boolean {
  if (rule.field === 'type') {
    return (rewriting) => {
      if (rewriting.type !== rule.from) return false;
      rewriting.type = rule.to;
      return true;
    };
  }
  if (rule.field === 'ttl') {
    const matches = replacer(rule.match, '');
    const edit: RecordEdit = (record) => ({ ...record, ttl: Math.min(Math.max(record.ttl, rule.min), rule.max) });
    return ({ name, edits }) => matches(name) !== undefined && edits.unshift(edit) > 0;
  }
  const replace = replacer(rule.match, rule.to);
  const answerEdits = rule.answers.map(({ part, pattern, to }) =>
    onNames(replacer({ kind: 'regex', text: pattern }, to), part),
  );
  return (rewriting) => {
    const rewritten = replace(rewriting.name);
    if (rewritten === undefined) return false;
    // The last rewrite is undone first.
    rewriting.edits.unshift(
      ...(rule.restore ? restoring(rewriting.name, rewritten, rule.match, rule.to) : []),
      ...answerEdits,
    );
    rewriting.name = rewritten;
    return true;
  };
}

/** Whether the rule could touch a query for a name in this zone. It errs towards yes. */
export function mayRewriteWithin(rule: RewriteRule, zone: Name): boolean {
  if (rule.field === 'type') return true;
  const { kind, text } = rule.match;
  if (kind === 'exact') return isWithin(text, zone);
  return kind !== 'suffix' || overlaps(text, zone) || zone.endsWith(text);
}

export function rewriteStage(rules: readonly RewriteRule[]): Stage {
  const steps = rules.map((rule) => ({ apply: compile(rule), stop: rule.stop }));
  return (next) => (query) => {
    const rewriting: Rewriting = { name: query.name, type: query.type, edits: [] };
    for (const { apply, stop } of steps) if (apply(rewriting) && stop) break;
    const { name, type, edits } = rewriting;
    if (name === query.name && type === query.type && edits.length === 0) return next(query);
    if (!isValidName(name)) return failure(Rcode.SERVFAIL, '', `rewrite: ${name} is not a valid name`);
    return andThen(next(query.derive(name, type)), (answer) => {
      const message = answer.decode();
      const sections = mapSections(message, (record) => edits.reduce((edited, edit) => edit(edited), record));
      // The upstream validated another name's records.
      return remakeAnswer(answer, spelledQuestion(query), message.flags & ~Flag.AD, sections);
    });
  };
}
