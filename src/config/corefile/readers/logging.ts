import { suggest } from '../../../base/text.js';
import { COMMON_LOG_FORMAT } from '../../defaults.js';
import { isLogField, LOG_FIELDS, METADATA_LABELS, metadataLabelOf, splitLogFormat } from '../../log-format.js';
import { type ConsolidateRule, LOG_CLASSES, type LogClass, type LogRule, type ZoneConfig } from '../../model.js';
import type { Directive } from '../directive.js';

const LEVELS = { error: 'ERROR', warning: 'WARNING', info: 'INFO', debug: 'DEBUG' } as const;

export function readErrors(directive: Directive): ConsolidateRule[] {
  directive.optional(['stdout']);
  const rules: ConsolidateRule[] = [];
  directive.options({
    stacktrace: (option) => option.withoutEffect('an internal error is always logged with its stack'),
    consolidate: (option) =>
      rules.push({
        periodMs: option.duration(),
        pattern: option.pattern(),
        level: LEVELS[option.optional(['error', 'warning', 'info', 'debug']) ?? 'error'],
        showFirst: option.optional(['show_first']) !== undefined,
      }),
  });
  return rules;
}

function readFormat(directive: Directive, written: string): string {
  const format = written.replaceAll('{combined}', '{common} "{>opcode}"').replaceAll('{common}', COMMON_LOG_FORMAT);
  for (const [index, name] of splitLogFormat(format).entries()) {
    if (index % 2 === 0 || isLogField(name)) continue;
    if (!name.startsWith('/'))
      directive.warn(`{${name}} is no placeholder, so it is printed as it stands`, suggest(name, LOG_FIELDS));
    else if (!directive.sibling('metadata')) directive.notice(`{${name}} is always "-": there is no metadata`);
    else if (!metadataLabelOf(name))
      directive.warn(`{${name}} is always "-": nothing supplies it`, suggest(name.slice(1), METADATA_LABELS));
  }
  return format;
}

export function readLog(directive: Directive): LogRule {
  const zones: string[][] = [];
  while (directive.remaining > 0 && !directive.peek()?.includes('{'))
    zones.push(directive.zone('a format must hold a {placeholder} and be in quotes'));
  const format = readFormat(directive, directive.remaining > 0 ? directive.word('a format') : '{common}');
  const chosen: (LogClass | 'all')[] = [];
  directive.options({
    class: (option) => chosen.push(...option.each(() => option.choice([...LOG_CLASSES, 'all'] as const))),
  });
  const classes = LOG_CLASSES.filter((name) => chosen.length === 0 || chosen.includes('all') || chosen.includes(name));
  return { zones: zones.length > 0 ? zones.flat() : ['.'], classes, format };
}

export function checkMetadata(directive: Directive, { log, kubernetes }: ZoneConfig): void {
  if (kubernetes?.pods !== 'verified' && log.some(({ format }) => format.includes('{/kubernetes/client-')))
    directive.warn('the client\'s pod is unknown without "pods verified" in this block', 'add it to kubernetes');
}
