import { messageOf } from '../../../base/errors.js';
import { classes, Rcode, rcodes, types } from '../../../wire/protocol.js';
import { parseRecordText, TEXT_RECORD_TYPES } from '../../../wire/record-text.js';
import type { TemplateConfig } from '../../model.js';
import { compileRecordTemplate, TEMPLATE_FORMS } from '../../record-template.js';
import type { Directive, Draft } from '../directive.js';

/** No pattern of the longest allowed length can have this many groups. */
const MAX_GROUPS = 500;

/** Tries a record's template now, so that a fault does not wait for a query. */
function checkRecord(template: string): void {
  const fields = { Name: 'name.example.', Zone: 'example.', Class: 'IN', Type: 'A', Remote: '192.0.2.1' };
  const text = compileRecordTemplate(template)({ fields, match: { groups: new Array(MAX_GROUPS), named: new Map() } });
  if (!/\.(Match|Group|Type|Remote)\b/.test(template)) parseRecordText(text);
  else if (!text.split(/\s+/).some((word) => TEXT_RECORD_TYPES.includes(word.toUpperCase()))) {
    throw new Error(`it names none of the types ${TEXT_RECORD_TYPES.join(', ')}`);
  }
}

function readRecords(option: Directive): string[] {
  return option.each(() => {
    const template = option.word('a record');
    try {
      checkRecord(template);
    } catch (error) {
      option.fail(
        messageOf(error),
        `write a record in quotes, such as "{{ .Name }} 60 IN A 192.0.2.1"; actions are ${TEMPLATE_FORMS}`,
      );
    }
    return template;
  });
}

export function readTemplate(directive: Directive): TemplateConfig {
  const config: Draft<TemplateConfig> = {
    class: directive.mnemonic('a class', classes),
    type: directive.mnemonic('a record type', types),
    zones: directive.zones(directive.context.zones),
    patterns: [],
    rcode: Rcode.NOERROR,
    answers: [],
    authority: [],
    additional: [],
    fallthrough: [],
  };
  const section = (key: 'answers' | 'authority' | 'additional') => (option: Directive) => {
    config[key] = [...config[key], ...readRecords(option)];
  };
  directive.options({
    match(option) {
      config.patterns = [...config.patterns, ...option.each(() => option.pattern())];
    },
    answer: section('answers'),
    authority: section('authority'),
    additional: section('additional'),
    rcode(option) {
      config.rcode = option.mnemonic('an rcode', rcodes);
      if (config.rcode >= Rcode.BADVERS) option.fail('extended rcodes are not supported', 'use one below 16');
    },
    fallthrough(option) {
      config.fallthrough = option.zones(['.']);
    },
    ederror: (option) => option.withoutEffect('templates add no extended error'),
    upstream: (option) => option.withoutEffect('aliases are followed through this server'),
  });
  return config;
}
