import type { MaybeAsync } from '../../base/maybe-async.js';
import { mapInSlices } from '../../base/slices.js';
import type { RecordEngine } from '../../cluster/engine.js';
import type { StampTable } from '../../cluster/subjects.js';
import type { Filter } from '../../config/filters.js';
import type { Transaction } from '../../resources/resources.js';
import { Answer, failure, makeAnswer, remakeAnswer } from '../../wire/answer.js';
import { bytes16, fieldsAt, read16 } from '../../wire/bytes.js';
import { isWithin, longestZone, type Name, readName } from '../../wire/name.js';
import { HEADER_BYTES, QUESTION_TAIL_BYTES, Rcode, RECORD_FIELDS_BYTES, Type } from '../../wire/protocol.js';
import type { Query } from '../../wire/query.js';
import { targetOf } from '../../wire/records.js';
import type { Verdict } from '../../wire/verdict.js';
import type { Resolver, Stage } from '../stage.js';
import { Clients, type View } from './clients.js';
import { ClusterNames, isReverse } from './cluster-names.js';
import { Labels } from './labels.js';
import type { List } from './lists.js';
import { Passes } from './passes.js';
import { Rules } from './rules.js';

export interface FilterSpec {
  readonly filters: readonly Filter[];
  readonly lists: readonly List[];
  readonly clusterDomains: readonly Name[];
  /** Kubelet adds these domains to each pod's search list. */
  readonly nodeSearch: readonly Name[];
  readonly listeners: readonly string[];
  /** The resolver's denial keeps the aliases that lead to a denied name, so that an agent can judge them too. */
  readonly keepsAliases: boolean;
}

/** Extended error 15, "Blocked" (RFC 8914). */
const BLOCKED = bytes16(15);
/** An SRV record's target follows its priority, weight and port. */
const SRV_TARGET_OFFSET = 6;

/** A denial has no SOA, so no cache keeps it after the filter is lifted. All denials look the same. */
function blocked(answer = failure(Rcode.NXDOMAIN, 'filter')): Answer {
  answer.extendedError = BLOCKED;
  return answer;
}

/** Notes and counts a verdict, once for each filter. Tells whether the query is to be denied. */
function record(query: Query, rules: Rules, verdict: Verdict): boolean {
  const { verdicts = [] } = query;
  if (verdicts.some(({ filter, isNeedless }) => filter === verdict.filter && !isNeedless)) return verdict.isEnforced;
  query.verdicts = [...verdicts, verdict];
  const counter = rules.counters[verdict.key];
  if (counter && !verdict.isNeedless) counter.value++;
  return verdict.isEnforced;
}

/** Judges each question before the cache sees it, and each answer after. It stands in front of all other stages. */
export class Filters {
  private readonly name = new Labels();
  private readonly searched = new Labels();
  private readonly passes = new Passes();
  /** The memory that the lists take, as text and as tables. */
  readonly bytes: number;

  private constructor(
    private readonly spec: FilterSpec,
    readonly rules: readonly Rules[],
    private readonly clients: Clients,
    private readonly cluster: ClusterNames,
  ) {
    const sets = new Set(
      rules.flatMap(({ denied, allowed = [] }) => [...denied, ...allowed].map(({ domains }) => domains)),
    );
    const sizes = [...spec.lists.map(({ content }) => content?.length ?? 0), ...Array.from(sets, ({ bytes }) => bytes)];
    this.bytes = sizes.reduce((sum, size) => sum + size, 0);
  }

  static async of(
    spec: FilterSpec,
    table: () => StampTable | undefined,
    { metrics, log, onCommit }: Transaction,
  ): Promise<Filters> {
    const rules = await mapInSlices(spec.filters, (filter) => Rules.of(filter, spec.lists, metrics));
    const help = "1 for a filter's list that is faulty or gone, and is served as it was.";
    for (const { path, fault } of spec.lists) {
      const gauge = metrics.gauge('neardns_filter_list_faulty', help, { path });
      onCommit(() => {
        gauge.value = Number(fault !== undefined);
      });
    }
    const clients = new Clients(rules, spec.listeners, log);
    return new Filters(spec, rules, clients, new ClusterNames(spec.clusterDomains, table));
  }

  /** @param engine The reverse names that a zone's own records answer are no outside names. */
  stage(engine: RecordEngine | undefined): Stage {
    return (next) => (query) => (query.depth > 0 ? this.follow(query, next) : this.resolve(query, next, engine));
  }

  /** A batch is large only in a flood, which mostly comes from the pod that has asked last. */
  prefetch(queries: readonly Query[]): void {
    this.passes.prefetch(queries, this.clients.lastView);
  }

  private resolve(query: Query, next: Resolver, engine: RecordEngine | undefined): MaybeAsync<Answer> {
    const view = this.clients.viewOf(query);
    if (view.rules.length === 0) return next(query);
    const passed = this.passes.find(query, view);
    if (passed === undefined && this.deniesQuestion(query, view, engine)) return blocked();
    const asksReverse = passed === undefined && isReverse(this.name);
    const result = next(query);
    if (!(result instanceof Answer)) return this.checkLater(query, view, asksReverse, result);
    if (result.wire === passed) return result;
    const answer = this.check(query, view, asksReverse, result);
    // Whether a reverse name is an outside one changes with the records.
    if (answer === result && result.source === 'cache' && !query.verdicts && !asksReverse)
      this.passes.add(query, view, result.wire);
    return answer;
  }

  private deniesQuestion(query: Query, view: View, engine: RecordEngine | undefined): boolean {
    const name = this.name.read(query.packet, query.start + HEADER_BYTES);
    let isDenied = false;
    for (const rules of view.rules) {
      const verdict = this.judge(name, rules, view) ?? this.judgeOutside(query, rules, engine);
      if (verdict && record(query, rules, verdict)) isDenied = true;
    }
    return isDenied;
  }

  /** The target of an alias may be looked up behind the shared cache, so only the filters for everyone can stop that. */
  private follow(query: Query, next: Resolver): MaybeAsync<Answer> {
    const name = this.name.read(query.packet, query.start + HEADER_BYTES);
    return this.clients.everyone.rules.some((rules) => rules.isEnforced && rules.denial(name))
      ? blocked()
      : next(query);
  }

  private judge(name: Labels, rules: Rules, view: View): Verdict | undefined {
    return rules.denial(name) ?? this.judgeHidden(name, rules, view);
  }

  private judgeHidden(name: Labels, rules: Rules, view: View): Verdict | undefined {
    const namespace = this.cluster.hiddenNamespace(name, rules, view.namespace);
    return namespace === undefined ? undefined : rules.verdict('seeNamespaces', this.cluster.isSurelyAbsent(namespace));
  }

  private judgeOutside(query: Query, rules: Rules, engine: RecordEngine | undefined): Verdict | undefined {
    if (!rules.allowed || this.cluster.depthOf(this.name) >= 0 || rules.allows(this.name)) return undefined;
    const { name } = query;
    const zone = engine && isReverse(this.name) && longestZone(name, engine.config.zones);
    if (zone && engine.lookUp(name, name, zone, query.type).exists) return undefined;
    const isOnTheWay = (search: Name): boolean =>
      name !== search && isWithin(name, search) && rules.allows(this.searched.readText(name.slice(0, -search.length)));
    return rules.verdict('allow', this.spec.nodeSearch.some(isOnTheWay));
  }

  /** The closure has a method of its own, so that a hit allocates nothing for it. */
  private checkLater(query: Query, view: View, asksReverse: boolean, result: Promise<Answer>): Promise<Answer> {
    return result.then((answer) => this.check(query, view, asksReverse, answer));
  }

  /** Judges the names that an answer leads to. Every miss passes here, so it decodes nothing. */
  private check(query: Query, view: View, asksReverse: boolean, answer: Answer): Answer {
    const { wire, answerCount } = answer;
    let endsInReverse = asksReverse && view.hiding.length > 0;
    for (let index = 0, at = HEADER_BYTES + query.nameBytes + QUESTION_TAIL_BYTES; index < answerCount; index++) {
      const fields = fieldsAt(wire, at);
      const type = read16(wire, fields);
      const data = fields + RECORD_FIELDS_BYTES;
      at = data + read16(wire, fields + 8);
      const isAlias = type === Type.CNAME;
      const points = type === Type.SRV || type === Type.NS || (type === Type.PTR && !endsInReverse);
      if (!isAlias && !(points && view.hiding.length > 0)) continue;
      const start = type === Type.SRV ? data + SRV_TARGET_OFFSET : data;
      if (this.deniesTarget(query, view, isAlias, wire, start)) return this.cutAfter(query, answer, index + 1);
      endsInReverse ||= isAlias && view.hiding.length > 0 && isReverse(this.name);
    }
    return endsInReverse && answer.source !== 'silence' ? this.checkReverse(query, view, answer) : answer;
  }

  private deniesTarget(query: Query, view: View, isAlias: boolean, wire: string, start: number): boolean {
    const name = this.name.readIn(wire, start);
    let isDenied = false;
    for (const rules of view.rules) {
      const verdict = isAlias ? this.judge(name, rules, view) : this.judgeHidden(name, rules, view);
      if (verdict && record(query, rules, { ...verdict, target: readName(wire, start).name })) isDenied = true;
    }
    return isDenied;
  }

  private cutAfter(query: Query, answer: Answer, count: number): Answer {
    if (!this.spec.keepsAliases) return blocked();
    const answers = answer
      .decode()
      .answers.slice(0, count)
      .filter(({ type }) => type === Type.CNAME);
    const denial = makeAnswer(query.spelledQuestion, Rcode.NXDOMAIN, { answers }, 'filter');
    denial.stamps = answer.stamps;
    return blocked(denial);
  }

  /** An address shows its namespace only in the answer. So an address without a visible name is denied like a hidden one. */
  private checkReverse(query: Query, view: View, answer: Answer): Answer {
    const message = answer.decode();
    let { answers } = message;
    let isDenied = false;
    for (const rules of view.hiding) {
      const visible = answers.filter(
        (each) => each.type !== Type.PTR || !this.judgeHidden(this.name.readText(targetOf(each)), rules, view),
      );
      const hidden = answers.find((each) => !visible.includes(each));
      const isAnswered = visible.some(
        ({ type }) => type === query.type || (query.type === Type.ANY && type === Type.PTR),
      );
      const verdict = { ...rules.verdict('seeNamespaces', !hidden), target: hidden && targetOf(hidden) };
      if (!isAnswered && record(query, rules, verdict)) isDenied = true;
      if (rules.isEnforced) answers = visible;
    }
    if (isDenied) return blocked();
    const isWhole = answers.length === message.answers.length;
    return isWhole ? answer : remakeAnswer(answer, query.spelledQuestion, message.flags, { ...message, answers });
  }
}
