import type { RewriteRule } from '../../config/model.js';
import type { StageDescriptor } from '../descriptor.js';
import { mayRewriteWithin, rewriteStage } from './rewrite.js';

export const rewrite: StageDescriptor<{ readonly rules: readonly RewriteRule[] }> = {
  name: 'rewrite',
  plan: ({ rewrites }) => (rewrites.length > 0 ? [{ rules: rewrites }] : []),
  mayAnswerIn: ({ rules }, domain) => rules.some((rule) => mayRewriteWithin(rule, domain)),
  specialNames: ({ rewrites }) =>
    rewrites.map((rule) => {
      if (!('match' in rule)) return { zones: ['.'] };
      return rule.match.kind === 'exact' ? { names: [rule.match.text] } : { matches: [rule.match] };
    }),
  followsAliases: ({ rules }) => rules.some(({ field }) => field === 'cname'),
  build: ({ rules }, { lookUp }) => rewriteStage(rules, lookUp),
};
