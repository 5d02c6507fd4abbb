import { parseName } from '../../../wire/name.js';
import type { AutopathConfig, ZoneConfig } from '../../model.js';
import { searchListOf } from '../../resolv-conf.js';
import type { Directive } from '../directive.js';

export function readAutopath(directive: Directive): AutopathConfig {
  const { zones: blockZones, options } = directive.context;
  const zones: string[] = [];
  while (directive.remaining > 1) zones.push(directive.parsed('a zone', parseName, 'correct it') ?? '.');
  const source = directive.word('@kubernetes or a resolv.conf');
  const config = { zones: zones.length > 0 ? zones : blockZones };
  if (source === '@kubernetes') return { ...config, search: 'kubernetes' };
  if (source.startsWith('@'))
    directive.fail('only @kubernetes can supply a search list', "use it, or a resolv.conf's path");
  return { ...config, search: searchListOf(directive.requireFile(source) ? options.sources.read(source) : '') };
}

export function checkAutopath(directive: Directive, { autopath, kubernetes }: ZoneConfig): void {
  if (autopath?.search === 'kubernetes' && kubernetes?.pods !== 'verified')
    directive.warn('@kubernetes has no effect without "pods verified" in this block', 'add it to kubernetes');
}
