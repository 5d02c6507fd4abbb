import { parseHostsLine } from '../hosts-file.js';
import type { HostEntry, HostsConfig } from '../model.js';
import type { Directive, Draft } from './directive.js';

export function readHosts(directive: Directive): HostsConfig {
  const file = directive.remaining > 0 ? directive.word('a file') : '/etc/hosts';
  directive.requireFile(file, 'warn');
  const entries: HostEntry[] = [];
  const config: Draft<HostsConfig> = {
    zones: directive.zones(directive.context.zones),
    file,
    entries,
    ttl: 3600,
    reverse: true,
    reload: true,
    fallthrough: [],
    passOtherTypes: false,
  };
  const set = (values: Partial<HostsConfig>): unknown => Object.assign(config, values);
  const readEntry = (line: Directive): void => {
    const parsed = parseHostsLine([line.name, ...line.rest()]);
    if (typeof parsed !== 'string') entries.push(...parsed);
    else line.fail(parsed, 'write an address and its names, or one of: ttl, reload, no_reverse, fallthrough');
  };
  directive.options(
    {
      ttl: (option) => set({ ttl: option.whole(1, 65535) }),
      no_reverse: () => set({ reverse: false }),
      reload(option) {
        config.reload = option.duration() > 0;
        if (config.reload)
          option.notice('its period has no effect: the file is read again within a second of a change');
      },
      fallthrough: (option) => set({ fallthrough: option.zones(['.']) }),
      fallthrough_unsupported: () => set({ passOtherTypes: true }),
    },
    readEntry,
  );
  return config;
}
