import { messageOf } from '../base/errors.js';
import type { MaybeAsync } from '../base/maybe-async.js';
import { Pattern, type PatternMatch } from '../base/pattern.js';
import { mapInSlices } from '../base/slices.js';
import type { TemplateConfig } from '../config/model.js';
import { compileRecordTemplate } from '../config/record-template.js';
import type { ResourceKind } from '../resources/resources.js';
import type { Metrics } from '../telemetry/metrics.js';
import { type Answer, failure, makeAnswer, mapAnswer, remakeAnswer } from '../wire/answer.js';
import type { Sections } from '../wire/message.js';
import { isWithinAny, type Name, overlapsAny } from '../wire/name.js';
import { Class, classes, Flag, Rcode, Type, types } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { parseRecordText } from '../wire/record-text.js';
import { followAlias } from './alias.js';
import type { StageDescriptor } from './descriptor.js';
import type { Resolver } from './stage.js';
import { ZoneGroups } from './zone-groups.js';

type Section = 'answer' | 'authority' | 'additional';

/** One `template` line. Its patterns and records are compiled, and its series made, when they are first needed. */
class Template {
  private readonly patterns: readonly Pattern[];
  private renderers: Map<string, ReturnType<typeof compileRecordTemplate>> | undefined;

  constructor(
    readonly config: TemplateConfig,
    /** Templates are tried in the order of their lines. */
    readonly rank: number,
    private readonly server: string,
    private readonly metrics: Metrics,
  ) {
    this.patterns = config.patterns.map((source) => new Pattern(source));
  }

  fits(query: Query): boolean {
    const { config } = this;
    const classFits = config.class === Class.ANY || query.class === Class.ANY || config.class === query.class;
    return classFits && (config.type === Type.ANY || query.type === Type.ANY || config.type === query.type);
  }

  match(name: Name): PatternMatch | undefined {
    if (this.patterns.length === 0) return { groups: [name], named: new Map() };
    for (const pattern of this.patterns) {
      const match = pattern.match(name);
      if (match) return match;
    }
    return undefined;
  }

  /** Throws if a record is not valid. */
  fill(query: Query, zone: Name, match: PatternMatch): Sections {
    this.metrics.counter('coredns_template_matches_total', 'Queries that a template answered.', this.labels(zone))
      .value++;
    const fields = {
      Name: query.name,
      Zone: zone,
      Class: classes.name(query.class),
      Type: types.name(query.type),
      Remote: query.client.address,
    };
    const fill = (section: Section, sources: readonly string[]) =>
      sources.map((template) => {
        try {
          return parseRecordText(this.renderer(template)({ fields, match }));
        } catch (error) {
          const labels = { ...this.labels(zone), section, template };
          this.metrics.counter('coredns_template_rr_failures_total', 'Templates that gave no valid record.', labels)
            .value++;
          throw error;
        }
      });
    const { answers, authority, additional } = this.config;
    return {
      answers: fill('answer', answers),
      authority: fill('authority', authority),
      additional: fill('additional', additional),
    };
  }

  private renderer(source: string): ReturnType<typeof compileRecordTemplate> {
    this.renderers ??= new Map();
    const render = this.renderers.get(source) ?? compileRecordTemplate(source);
    this.renderers.set(source, render);
    return render;
  }

  private labels(zone: Name): Record<string, string> {
    const { server, config } = this;
    return { server, zone, view: '', class: classes.name(config.class), type: types.name(config.type) };
  }
}

interface TemplateSpec {
  readonly templates: readonly TemplateConfig[];
}

/** The templates of one block, which all its zones share. */
const templateGroups: ResourceKind<TemplateSpec & { readonly server: string }, ZoneGroups<Template[]>> = {
  name: 'templates',
  async open({ templates, server }, { metrics }) {
    const groups = new ZoneGroups<Template[]>(() => []);
    await mapInSlices(templates.entries(), ([rank, config]) =>
      groups.groupOf(config.zones).push(new Template(config, rank, server, metrics)),
    );
    return groups;
  },
};

/** Returns the first template that answers the query, or that fails it because it does not fall through. */
function choose(query: Query, groups: ZoneGroups<Template[]>) {
  let first: { template: Template; zone: Name; match: PatternMatch | undefined } | undefined;
  for (const { zone, group } of groups.find(query.name)) {
    for (const template of group) {
      if (first && first.template.rank <= template.rank) break;
      if (!template.fits(query)) continue;
      const match = template.match(query.name);
      if (match || !isWithinAny(query.name, template.config.fallthrough)) first = { template, zone, match };
    }
  }
  return first;
}

function respond(query: Query, records: Sections, rcode: number, lookUp: Resolver): MaybeAsync<Answer> {
  const [first, second] = records.answers;
  const wantsAddress = query.type === Type.A || query.type === Type.AAAA;
  const question = query.spelledQuestion;
  const flags = Flag.AA | rcode;
  if (first?.type !== Type.CNAME || second || !wantsAddress) return makeAnswer(question, flags, records, 'template');
  // As in CoreDNS, the target adds its records, and the template's rcode and other sections stand.
  return mapAnswer(followAlias(query, first, lookUp, 'template'), (followed) => {
    const { answers, authority } = followed.decode();
    if (answers.length === 0) return followed;
    const sections = { ...records, answers, authority: records.authority.length > 0 ? records.authority : authority };
    return remakeAnswer(followed, question, flags, sections);
  });
}

export const template: StageDescriptor<TemplateSpec> = {
  name: 'template',
  plan: ({ templates }) => (templates.length > 0 ? [{ templates }] : []),
  // A record's type may come from a template action, so any answer could turn out to be a CNAME.
  followsAliases: ({ templates }) => templates.some(({ answers }) => answers.length > 0),
  mayAnswerIn: ({ templates }, domain) => templates.some(({ zones }) => overlapsAny(domain, zones)),
  async build({ templates }, { tx, server, lookUp }) {
    const groups = await tx.use(templateGroups, { templates, server });
    return (next) => (query) => {
      const chosen = choose(query, groups);
      if (!chosen) return next(query);
      if (!chosen.match) return failure(Rcode.SERVFAIL, 'template');
      let records: Sections;
      try {
        records = chosen.template.fill(query, chosen.zone, chosen.match);
      } catch (error) {
        return failure(Rcode.SERVFAIL, 'template', `template: ${messageOf(error)}`);
      }
      return respond(query, records, chosen.template.config.rcode, lookUp);
    };
  },
};
