import type { Name } from '../../wire/name.js';
import { exactNameOf, type RewriteRule, type TemplateConfig, type ZoneConfig } from '../model.js';

// Most lines are found by the query's name. Those counted here are tried one after another, so their number is bounded.

const MAX_LINES = 1000;
/** A regular expression takes a hundred times as long as a comparison. */
const MAX_PATTERNS = 200;

function patternsOfRule(rule: RewriteRule): number {
  if (rule.field === 'type') return 0;
  return Number((rule.field === 'cname' ? rule.target : rule.match).kind === 'regex');
}

/** Returns the most patterns that the templates of any one zone have together. */
function patternsOfTemplates(templates: readonly TemplateConfig[]): number {
  const byList = new Map<readonly Name[], number>();
  for (const { zones, patterns } of templates) byList.set(zones, (byList.get(zones) ?? 0) + patterns.length);
  const byZone = new Map<Name, number>();
  for (const [zones, count] of byList) for (const zone of zones) byZone.set(zone, (byZone.get(zone) ?? 0) + count);
  return [...byZone.values()].reduce((most, count) => Math.max(most, count), 0);
}

/** Returns the directive that a block has too much of, with the fault and its fix. */
export function excessOf(zone: ZoneConfig): [directive: string, fault: string, fix: string] | undefined {
  const { templates, rewrites, forwards, log, errors = [] } = zone;
  const rewritePatterns = rewrites.reduce((sum, rule) => sum + patternsOfRule(rule), 0);
  const counts: [directive: string, count: number, what: string, limit: number][] = [
    ['template', patternsOfTemplates(templates), 'patterns for one zone', MAX_PATTERNS],
    ['rewrite', rewritePatterns, 'regular expressions', MAX_PATTERNS],
    ['rewrite', rewrites.filter((rule) => !exactNameOf(rule)).length, 'rules that name no exact name', MAX_LINES],
    ['forward', forwards.length, 'zones to forward', MAX_LINES],
    ['log', log.length, 'rules', MAX_LINES],
    ['errors', errors.length, 'patterns', MAX_PATTERNS],
  ];
  const [directive, count, what, limit] = counts.find(([, count, , limit]) => count > limit) ?? [];
  if (!directive) return undefined;
  const fault = `this block has ${count} ${what}, and a query may have to try each`;
  return [directive, fault, `keep at most ${limit}, or give some zones a block of their own`];
}
