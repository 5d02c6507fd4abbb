import { Flag, type FlagEdit, NO_FLAG_EDIT } from '../../../wire/protocol.js';
import type { HeaderConfig, ZoneConfig } from '../../model.js';
import type { Directive } from '../directive.js';

const FLAGS: Record<string, number> = { aa: Flag.AA, ra: Flag.RA, rd: Flag.RD };

function withLine(edit: FlagEdit, action: 'set' | 'clear', line: Directive): FlagEdit {
  const flags = line.each(() => FLAGS[line.choice(['aa', 'ra', 'rd'])]).reduce((all, flag) => all | flag);
  return action === 'set'
    ? { set: edit.set | flags, clear: edit.clear & ~flags }
    : { set: edit.set & ~flags, clear: edit.clear | flags };
}

export function readHeader(directive: Directive, zone: ZoneConfig): HeaderConfig {
  const config = { query: NO_FLAG_EDIT, response: NO_FLAG_EDIT, ...zone.header };
  const edit = (side: keyof HeaderConfig, action: 'set' | 'clear', line: Directive): void => {
    config[side] = withLine(config[side], action, line);
  };
  directive.options({
    query: (line) => edit('query', line.choice(['set', 'clear']), line),
    response: (line) => edit('response', line.choice(['set', 'clear']), line),
    set: (line) => edit('response', 'set', line),
    clear: (line) => edit('response', 'clear', line),
  });
  if (!directive.statement.block?.length) directive.fail('it has no rule', 'add one, such as: response set ra');
  return config;
}
