import type { PatternMatch } from '../base/pattern.js';
import { quote } from '../base/text.js';

interface TemplateData {
  readonly fields: Readonly<Record<'Name' | 'Zone' | 'Class' | 'Type' | 'Remote', string>>;
  readonly match: PatternMatch;
}

type Part = (data: TemplateData) => string;

export const TEMPLATE_FORMS = '.Name, .Zone, .Class, .Type, .Remote, .Group.NAME and index .Match N';

function parseAction(action: string): Part {
  const field = (['Name', 'Zone', 'Class', 'Type', 'Remote'] as const).find((name) => action === `.${name}`);
  if (field) return (data) => data.fields[field];
  if (action === '.Question.Name') return (data) => data.fields.Name;
  const index = /^index\s+\.Match\s+(\d+)$/.exec(action)?.[1];
  if (index) {
    return ({ match: { groups } }) => {
      if (Number(index) >= groups.length) throw new Error(`the match has no group ${index}`);
      return groups[Number(index)] ?? '';
    };
  }
  const group = (/^\.Group\.(\w+)$/.exec(action) ?? /^index\s+\.Group\s+"(\w+)"$/.exec(action))?.[1];
  if (group) return (data) => data.match.named.get(group) ?? data.match.groups[Number(group)] ?? '';
  throw new Error(`the template action ${quote(action)} is not supported`);
}

/** Compiles the part of Go's template language that record templates use. Throws on the rest. */
export function compileRecordTemplate(template: string): Part {
  const parts = template.split(/\{\{([^{}]*)\}\}/).map((piece, index): Part => {
    if (index % 2 === 1) return parseAction(piece.trim());
    if (piece.includes('{{')) throw new Error('a "{{" is never closed');
    return () => piece;
  });
  return (data) => parts.map((part) => part(data)).join('');
}
