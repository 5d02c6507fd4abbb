import { sizeFault } from '../../../base/files.js';
import { inSlices } from '../../../base/slices.js';
import { quote } from '../../../base/text.js';
import { MAX_HOSTS_BYTES, MEMORY_PER_HOSTS_BYTE, parseHostsLine } from '../../hosts-file.js';
import type { HostEntry, HostsConfig } from '../../model.js';
import type { Block, Directive, Draft } from '../directive.js';

const SIZE_FIX = `shorten it; a file of up to 64 MiB needs a memory limit of ${MEMORY_PER_HOSTS_BYTE} times its size`;

export async function readHosts(directive: Directive, { zone }: Block): Promise<void> {
  const file = directive.remaining > 0 ? directive.path('a file') : '/etc/hosts';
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
    const fix = 'write an address and its names, or one of: ttl, reload, no_reverse, fallthrough';
    entries.push(...parseHostsLine([line.name, ...line.rest()], (fault) => line.warn(fault, fix)));
  };
  const steps = directive.optionSteps(
    {
      ttl(option) {
        config.ttl = option.whole(1, 65535);
        option.skipSurplus();
      },
      no_reverse(option) {
        config.reverse = false;
        option.skipSurplus();
      },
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
  await inSlices(steps);
  zone.hosts = config;
  const fault = sizeFault(file, MAX_HOSTS_BYTES);
  if (fault) directive.object(`${quote(file)} cannot be served: ${fault}`, SIZE_FIX);
}
