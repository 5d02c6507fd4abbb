import { isValidName, parseName, under, withoutDot } from '../../../wire/name.js';
import type { ExternalConfig, ZoneConfig } from '../../model.js';
import type { Directive, Draft } from '../directive.js';

export function readExternal(directive: Directive, zone: ZoneConfig): ExternalConfig {
  if (zone.external) directive.warn('it replaces the earlier k8s_external of this block', 'list all zones in one');
  const zones = directive.zones(directive.context.zones);
  const config: Draft<ExternalConfig> = { zones, apex: 'dns', ttl: 5, headless: false, fallthrough: [] };
  const set = (values: Partial<ExternalConfig>): unknown => Object.assign(config, values);
  directive.options({
    apex: (option) => set({ apex: withoutDot(option.parsed('a label', parseName, 'write one such as dns') ?? 'dns.') }),
    ttl: (option) => set({ ttl: option.whole(0, 3600) }),
    headless: () => set({ headless: true }),
    fallthrough: (option) => set({ fallthrough: option.zones(['.']) }),
  });
  if (!zones.every((name) => isValidName(under(name, `hostmaster.${config.apex}`))))
    directive.fail('its apex and zone make no valid name', 'shorten or correct them');
  return config;
}

export function checkExternal(directive: Directive, zone: Draft<ZoneConfig>): void {
  if (zone.kubernetes) zone.kubernetes = { ...zone.kubernetes, externalAddresses: true };
  else directive.warn('it has no effect without kubernetes in this block', 'add kubernetes');
}
