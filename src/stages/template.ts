import { messageOf } from '../base/errors.js';
import type { MaybeAsync } from '../base/maybe-async.js';
import { Pattern, type PatternMatch } from '../base/pattern.js';
import type { TemplateConfig } from '../config/model.js';
import { compileRecordTemplate } from '../config/record-template.js';
import type { Metrics } from '../telemetry/metrics.js';
import { type Answer, failure, makeAnswer, mapAnswer, remakeAnswer } from '../wire/answer.js';
import type { Sections } from '../wire/message.js';
import { isWithinAny, longestZone, type Name, overlapsAny } from '../wire/name.js';
import { Class, classes, Flag, Rcode, Type, types } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { parseRecordText } from '../wire/record-text.js';
import { followAlias } from './alias.js';
import type { StageDescriptor } from './descriptor.js';
import type { Resolver, Stage } from './stage.js';

interface TemplateOptions {
  readonly config: TemplateConfig;
  readonly server: string;
  readonly metrics: Metrics;
  readonly lookUp: Resolver;
}

function templateStage({ config, server, metrics, lookUp }: TemplateOptions): Stage {
  const patterns = config.patterns.map((source) => new Pattern(source));
  const compile = (templates: readonly string[]) =>
    templates.map((source) => ({ source, render: compileRecordTemplate(source) }));
  const sections = {
    answer: compile(config.answers),
    authority: compile(config.authority),
    additional: compile(config.additional),
  };

  const countersOf = (zone: Name) => {
    const labels = { server, zone, view: '', class: classes.name(config.class), type: types.name(config.type) };
    const failures = (section: keyof typeof sections) =>
      sections[section].map(({ source }) =>
        metrics.counter('coredns_template_rr_failures_total', 'Templates that gave no valid record.', {
          ...labels,
          section,
          template: source,
        }),
      );
    return {
      matches: metrics.counter('coredns_template_matches_total', 'Queries that a template answered.', labels),
      failures: { answer: failures('answer'), authority: failures('authority'), additional: failures('additional') },
    };
  };
  const counters = config.zones.map(countersOf);

  const findMatch = (name: Name): PatternMatch | undefined => {
    if (patterns.length === 0) return { groups: [name], named: new Map() };
    for (const pattern of patterns) {
      const match = pattern.match(name);
      if (match) return match;
    }
    return undefined;
  };

  const respond = (query: Query, zone: Name, match: PatternMatch): MaybeAsync<Answer> => {
    const { matches, failures } = counters[config.zones.indexOf(zone)];
    matches.value++;
    const fields = {
      Name: query.name,
      Zone: zone,
      Class: classes.name(query.class),
      Type: types.name(query.type),
      Remote: query.client.address,
    };
    const fill = (section: keyof typeof sections) =>
      sections[section].map(({ render }, index) => {
        try {
          return parseRecordText(render({ fields, match }));
        } catch (error) {
          failures[section][index].value++;
          throw error;
        }
      });
    let records: Sections;
    try {
      records = { answers: fill('answer'), authority: fill('authority'), additional: fill('additional') };
    } catch (error) {
      return failure(Rcode.SERVFAIL, 'template', `template: ${messageOf(error)}`);
    }
    const [first, second] = records.answers;
    const wantsAddress = query.type === Type.A || query.type === Type.AAAA;
    const question = query.spelledQuestion;
    const flags = Flag.AA | config.rcode;
    if (first?.type !== Type.CNAME || second || !wantsAddress) return makeAnswer(question, flags, records, 'template');
    // As in CoreDNS, the target adds its records, and the template's rcode and other sections stand.
    return mapAnswer(followAlias(query, first, lookUp, 'template'), (followed) => {
      const { answers, authority } = followed.decode();
      if (answers.length === 0) return followed;
      const sections = { ...records, answers, authority: records.authority.length > 0 ? records.authority : authority };
      return remakeAnswer(followed, question, flags, sections);
    });
  };

  return (next) => (query) => {
    const classFits = config.class === Class.ANY || query.class === Class.ANY || config.class === query.class;
    const typeFits = config.type === Type.ANY || query.type === Type.ANY || config.type === query.type;
    const zone = classFits && typeFits ? longestZone(query.name, config.zones) : undefined;
    if (zone === undefined) return next(query);
    const match = findMatch(query.name);
    if (match) return respond(query, zone, match);
    return isWithinAny(query.name, config.fallthrough) ? next(query) : failure(Rcode.SERVFAIL, 'template');
  };
}

export const template: StageDescriptor<TemplateConfig> = {
  name: 'template',
  plan: ({ templates }) => templates,
  // A record's type may come from a template action, so any answer could turn out to be a CNAME.
  followsAliases: ({ answers }) => answers.length > 0,
  mayAnswerIn: ({ zones }, domain) => overlapsAny(domain, zones),
  build: (config, { tx, server, lookUp }) => templateStage({ config, server, metrics: tx.metrics, lookUp }),
};
