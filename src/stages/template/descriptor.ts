import type { TemplateConfig } from '../../config/model.js';
import { isWithinAny, overlapsAny } from '../../wire/name.js';
import type { StageDescriptor } from '../descriptor.js';
import { templateStage } from './template.js';

export const template: StageDescriptor<TemplateConfig> = {
  name: 'template',
  plan: ({ templates }) => templates,
  // A record's type may come from a template action, so any answer could turn out to be a CNAME.
  followsAliases: ({ answers }) => answers.length > 0,
  mayAnswerIn: ({ zones }, domain) => overlapsAny(domain, zones),
  specialNames: ({ templates }) =>
    templates.map(({ zones, patterns, fallthrough }) =>
      patterns.length > 0 && zones.every((zone) => isWithinAny(zone, fallthrough))
        ? { matches: patterns.map((text) => ({ kind: 'regex', text })) }
        : { zones },
    ),
  build: (config, { tx, server, lookUp }) => templateStage({ config, server, metrics: tx.metrics, lookUp }),
};
