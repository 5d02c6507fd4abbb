import { pushTo } from '../base/lists.js';
import type { MaybeAsync } from '../base/maybe-async.js';
import { Pattern } from '../base/pattern.js';
import { mapInSlices } from '../base/slices.js';
import { exactNameOf, type NameMatch, type RewriteRule } from '../config/model.js';
import type { ResourceKind } from '../resources/resources.js';
import { type Answer, failure, mapAnswer, mapSections, remakeAnswer } from '../wire/answer.js';
import type { ResourceRecord } from '../wire/message.js';
import { isValidName, isWithin, type Name, overlaps } from '../wire/name.js';
import { Flag, RCODE_MASK, Rcode, Type } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { mapTarget, nameRecord, targetOf } from '../wire/records.js';
import { behindAlias, lookUpTarget } from './alias.js';
import type { StageDescriptor } from './descriptor.js';
import type { Resolver, Stage } from './stage.js';

/** The new name, or undefined if the rule does not match. */
type Replacer = (name: Name) => string | undefined;
type RecordEdit = (record: ResourceRecord) => ResourceRecord;

/** A query on its way through the rules, and what is to be done to the records of its answer. */
interface Rewriting {
  name: Name;
  type: number;
  readonly edits: RecordEdit[];
  readonly rcodes: { readonly from: number; readonly to: number }[];
  readonly targets: Replacer[];
}

export function replacer({ kind, text }: NameMatch, to: string): Replacer {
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
  return part === 'name' ? (record) => ({ ...record, name: apply(record.name) }) : (record) => mapTarget(record, apply);
}

/** Undoes a rewrite in the answer: for the name itself, and for names below it such as SRV targets. */
function restoring(original: Name, rewritten: Name, match: NameMatch, to: string): RecordEdit[] {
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
  if (rule.field === 'cname') {
    const replace = replacer(rule.target, rule.to);
    // As in CoreDNS the rule applies to every query, since only the answer can show whether it matches.
    return ({ targets }) => targets.unshift(replace) > 0;
  }
  if (rule.field === 'rcode') {
    const matches = replacer(rule.match, '');
    return ({ name, rcodes }) => matches(name) !== undefined && rcodes.unshift(rule) > 0;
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
    // As in CoreDNS, the last edit is made first, within a rule too.
    const restorers = rule.restore ? restoring(rewriting.name, rewritten, rule.match, rule.to) : [];
    rewriting.edits.unshift(...[...restorers, ...answerEdits].reverse());
    rewriting.name = rewritten;
    return true;
  };
}

/** Whether the rule could touch a query for a name in this zone. It errs towards yes. */
function mayRewriteWithin(rule: RewriteRule, zone: Name): boolean {
  if (rule.field === 'type') return true;
  if (rule.field === 'cname') return false;
  const { kind, text } = rule.match;
  if (kind === 'exact') return isWithin(text, zone);
  return kind !== 'suffix' || overlaps(text, zone) || zone.endsWith(text);
}

/** Points the first alias that a rule matches at its new target, whose records replace the rest of the chain. */
function redirect(query: Query, answer: Answer, replacers: readonly Replacer[], lookUp: Resolver): MaybeAsync<Answer> {
  if (replacers.length === 0 || answer.answerCount === 0) return answer;
  const { flags, answers } = answer.decode();
  for (const [index, record] of answers.entries()) {
    if (record.type !== Type.CNAME) continue;
    const old = targetOf(record).toLowerCase();
    const target = replacers.reduce((name, replace) => replace(name) ?? name, old);
    if (target === old || !isValidName(target)) continue;
    const chain = [...answers.slice(0, index), nameRecord(record.name, Type.CNAME, record.ttl, target)];
    if (query.type === Type.CNAME)
      return remakeAnswer(answer, query.question, flags & ~Flag.AD, { answers: chain, authority: [], additional: [] });
    return mapAnswer(lookUpTarget(query, target, lookUp), (found) =>
      behindAlias(query, { answers: chain, flags: flags & ~Flag.AD }, found, 'rewrite'),
    );
  }
  return answer;
}

function restore(query: Query, answer: Answer, { name, type, edits, rcodes }: Rewriting): Answer {
  const rcode = rcodes.reduce((present, { from, to }) => (present === from ? to : present), answer.rcode);
  const isSame = name === query.name && type === query.type && rcode === answer.rcode;
  if (isSame && edits.length === 0) return answer;
  const message = answer.decode();
  const sections = mapSections(message, (record) => edits.reduce((edited, edit) => edit(edited), record));
  // The upstream's validation survives a change of TTLs, and no other.
  const flags = isSame ? message.flags : (message.flags & ~Flag.AD & ~RCODE_MASK) | rcode;
  return remakeAnswer(answer, query.spelledQuestion, flags, sections);
}

interface Step {
  readonly rank: number;
  readonly apply: (rewriting: Rewriting) => boolean;
  readonly stop: boolean;
}

/** The rules of one block, which all its zones share. Those for one exact name are found by it. */
interface Steps {
  readonly general: Step[];
  readonly exact: Map<Name, Step[]>;
}

const compiledRules: ResourceKind<readonly RewriteRule[], Steps> = {
  name: 'rewrite rules',
  async open(rules) {
    const steps: Steps = { general: [], exact: new Map() };
    await mapInSlices(rules.entries(), ([rank, rule]) => {
      const step = { rank, apply: compile(rule), stop: rule.stop };
      const name = exactNameOf(rule);
      if (name === undefined) steps.general.push(step);
      else pushTo(steps.exact, name, step);
    });
    return steps;
  },
};

function applySteps({ general, exact }: Steps, rewriting: Rewriting): void {
  const nextExact = (after: number) => exact.get(rewriting.name)?.find(({ rank }) => rank > after);
  for (let index = 0, named = nextExact(-1); named || index < general.length; ) {
    const step = named && !(general[index]?.rank < named.rank) ? named : general[index++];
    const isMatch = step.apply(rewriting);
    if (isMatch && step.stop) return;
    if (isMatch || step === named) named = nextExact(step.rank);
  }
}

function rewriteStage(steps: Steps, lookUp: Resolver): Stage {
  return (next) => (query) => {
    const rewriting: Rewriting = { name: query.name, type: query.type, edits: [], rcodes: [], targets: [] };
    applySteps(steps, rewriting);
    const { name, type, edits, rcodes, targets } = rewriting;
    const isSameQuestion = name === query.name && type === query.type;
    if (isSameQuestion && edits.length + rcodes.length + targets.length === 0) return next(query);
    if (!isValidName(name)) return failure(Rcode.SERVFAIL, 'server', `rewrite: ${name} is not a valid name`);
    const asked = isSameQuestion ? query : query.derive(name, type);
    const redirected = mapAnswer(next(asked), (answer) => redirect(asked, answer, targets, lookUp));
    return mapAnswer(redirected, (answer) => restore(query, answer, rewriting));
  };
}

export const rewrite: StageDescriptor<{ readonly rules: readonly RewriteRule[] }> = {
  name: 'rewrite',
  plan: ({ rewrites }) => (rewrites.length > 0 ? [{ rules: rewrites }] : []),
  mayAnswerIn: ({ rules }, domain) => rules.some((rule) => mayRewriteWithin(rule, domain)),
  followsAliases: ({ rules }) => rules.some(({ field }) => field === 'cname'),
  build: async ({ rules }, { tx, lookUp }) => rewriteStage(await tx.use(compiledRules, rules), lookUp),
};
