import { inSlices, mapInSlices, pauseIfDue } from '../../base/slices.js';
import { quote } from '../../base/text.js';
import { isWithin, longestZone, type Name, withoutDot } from '../../wire/name.js';
import { Class, Rcode, Type } from '../../wire/protocol.js';
import { bareZone, HEALTH_CHECK_NAME } from '../defaults.js';
import { Diagnostics } from '../diagnostics.js';
import type { Filter } from '../filters.js';
import { type Config, type ListenerRole, MODES, type Mode, type TemplateConfig, type ZoneConfig } from '../model.js';
import { parseZones, slipInZone } from '../zone-names.js';
import { looseForm, parseDocument, SCHEMA_KEY, type Value } from './document.js';
import { readFilter, readFilters } from './filters.js';
import { NAME_FIX, readZone, ZONE_KEYS, type ZoneFields } from './zone.js';

const MAX_ZONES = 1000;

const WRAPPERS = ['localdnsprofile', 'localdns'];
const SECTIONS = { node: 'vnetDNSOverrides', cluster: 'kubeDNSOverrides' } as const;

/** Keys of Azure's own models that mean nothing to a DaemonSet, and what takes their place. */
const WITHOUT_EFFECT = {
  state: "it is output of Azure's API; mode decides",
  enableLocalDNS: 'mode decides',
  cpuLimitInMilliCores: "set the container's resources",
  memoryLimitInMB: "set the container's resources",
  enableHostsPlugin: "use a zone's hosts key",
  criticalFQDNs: "use a zone's hosts key, or rely on stale answers",
  hostsPluginRefreshIntervalInSeconds: "use a zone's hosts key",
} as const;
const KEYS_WITHOUT_EFFECT = Object.keys(WITHOUT_EFFECT) as (keyof typeof WITHOUT_EFFECT)[];

function denial(zone: Name, patterns: string[]): TemplateConfig {
  return {
    zones: [zone],
    class: Class.ANY,
    type: Type.ANY,
    patterns,
    rcode: Rcode.NXDOMAIN,
    answers: [],
    authority: [],
    additional: [],
    fallthrough: ['.'],
  };
}

/** AKS denies these names in its root zones, because they come from Azure's search domains and never exist. */
const AZURE_DENIALS = [
  denial('internal.cloudapp.net.', ['^(?:[^.]+\\.){4,}internal\\.cloudapp\\.net\\.$']),
  denial('reddog.microsoft.com.', []),
];

function unwrap(root: Value): Value {
  const entries = root.type === 'object' ? (root.entries() ?? []) : [];
  const wrapper = entries.find(([key]) => WRAPPERS.includes(looseForm(key)));
  if (!wrapper) return root;
  for (const [key, value] of entries) {
    if (value !== wrapper[1] && key !== SCHEMA_KEY)
      value.fail(`${quote(key)} stands beside ${wrapper[0]}`, 'move it inside, or remove it');
  }
  return wrapper[1];
}

interface WrittenZone {
  /** A network stands for its reverse zones. The text is missing if it is neither that nor a name. */
  readonly text: string | undefined;
  readonly value: Value;
  readonly fields: ZoneFields;
}

function zoneText(written: string, value: Value): string | undefined {
  const text = written.trim();
  if (text.includes('*') || !parseZones(text)) return undefined;
  const [fault] = slipInZone(text) ?? [];
  if (fault) value.warn(fault, 'write a domain, or a network such as "10.0.0.0/8" for its reverse zones');
  return text;
}

/** AKS writes a section as a map from zone to settings, Karpenter as a list with a `zone` key. */
function writtenZones(section: Value): Promise<WrittenZone[]> {
  if (section.type === 'array') {
    return mapInSlices(section.items(), (value) => {
      const fields = value.fields(['zone', ...ZONE_KEYS]);
      if (fields && !fields.zone) value.fail('the key "zone" is missing', 'add it, such as "zone": "corp.example"');
      const text = fields?.zone?.parsed((written) => zoneText(written, value), 'a valid zone name', NAME_FIX);
      return { text, value, fields: fields ?? {} };
    });
  }
  return mapInSlices(section.entries() ?? [], ([key, value]) => {
    const text =
      zoneText(key, value) ??
      value.fail(`${quote(key)} is not a valid zone name`, `${NAME_FIX}. A zone covers the names below it`);
    return { text, value, fields: (value.type === 'null' ? {} : value.fields(ZONE_KEYS)) ?? {} };
  });
}

async function readSection(
  root: Value,
  section: Value | undefined,
  role: ListenerRole,
  clusterDomain: Name,
): Promise<ZoneConfig[]> {
  const zones = new Map<Name, { value: Value; config: ZoneConfig }>();
  const written = section ? await writtenZones(section) : [];
  if (written.length > MAX_ZONES)
    return section?.fail(`it has ${written.length} zones`, `keep at most ${MAX_ZONES}`) ?? [];
  for (const { text, value, fields } of written) {
    // A zone with a bad name is still read, for the sake of its other faults.
    if (text === undefined) readZone(fields, { name: 'invalid.', role, clusterDomain, position: value.position });
    const names = parseZones(text ?? '') ?? [];
    if (zones.size + names.length > MAX_ZONES)
      return value.fail(`with its reverse zones there are over ${MAX_ZONES} zones`, 'use fewer networks') ?? [];
    if (names.length > 1 && fields.hosts) return fields.hosts.fail('a network has no hosts', 'remove them') ?? [];
    for (const name of names) {
      const config = readZone(fields, { name, role, clusterDomain, position: value.position });
      const earlier = zones.get(name)?.value.position.line;
      if (earlier) value.fail(`the zone ${withoutDot(name)} is given twice (also on line ${earlier})`, 'merge the two');
      else zones.set(name, { value, config });
    }
    await pauseIfDue();
  }
  for (const name of ['.', clusterDomain]) {
    if (zones.has(name)) continue;
    const value = section ?? root;
    value.notice(`${section ? 'it' : SECTIONS[role]} has no zone "${withoutDot(name)}", so it takes the defaults`);
    zones.set(name, { value, config: readZone({}, { name, role, clusterDomain, position: value.position }) });
  }
  const names = [...zones.keys()];
  for (const { value, config } of zones.values()) {
    for (const host of config.hosts?.entries ?? []) {
      await pauseIfDue();
      const serving = longestZone(host.name, names) ?? '.';
      if (!isWithin(host.name, config.name) || serving === config.name) continue;
      value.fail(`the host ${withoutDot(host.name)} is served by the zone ${withoutDot(serving)}`, 'move it there');
    }
  }
  const configs = [...zones.values()].map(({ config }) =>
    config.name === '.' ? { ...config, templates: AZURE_DENIALS } : config,
  );
  if (!zones.has(HEALTH_CHECK_NAME)) configs.push({ ...bareZone(HEALTH_CHECK_NAME, role), whoami: true });
  return configs.sort((a, b) => (a.name < b.name ? -1 : 1));
}

function readMode(root: Value, mode: Value | undefined, enabled: Value | undefined): Mode | undefined {
  if (!mode) return root.fail('mode is missing', `add "mode" with one of: ${MODES.join(', ')}`);
  const chosen = mode.choice(MODES);
  if (enabled && chosen && chosen !== 'Preferred' && enabled.flag() === (chosen === 'Disabled')) {
    enabled.fail(`it contradicts mode ${chosen}`, 'remove it');
  }
  return chosen;
}

/** Reads AKS's localdnsconfig.json, in any of the shapes that Azure's tools write. */
export async function readLocalDns(
  text: string,
  file: string,
  clusterDomain: Name,
  diagnostics: Diagnostics,
): Promise<Config | undefined> {
  const document = await inSlices(parseDocument(text, file, diagnostics));
  const root = document && unwrap(document);
  const fields = root?.fields(['mode', SECTIONS.node, SECTIONS.cluster, 'filters', ...KEYS_WITHOUT_EFFECT]);
  if (!root || !fields) return undefined;
  for (const key of KEYS_WITHOUT_EFFECT) fields[key]?.notice(`this has no effect here: ${WITHOUT_EFFECT[key]}`);
  const mode = readMode(root, fields.mode, fields.enableLocalDNS);
  const zones = await mapInSlices(['node', 'cluster'] as const, (role) =>
    readSection(root, fields[SECTIONS[role]], role, clusterDomain),
  );
  const filters = fields.filters ? await readFilters(fields.filters) : [];
  if (filters.length > 0 && mode && mode !== 'Required')
    fields.filters?.warn(`in mode ${mode} the agent applies no filter`, 'use mode Required');
  return mode && { format: 'json', mode, zones: zones.flat(), http: [], ...(filters.length > 0 && { filters }) };
}

/**
 * Reads what can be trusted of the filters in a file that may be refused, for a server that has no good copy of it.
 * A slip must not make a filter wider. So a faulty one is kept only if it names its namespaces, and beside a syntax
 * error, which may have cut those off, one for every client only keeps `deny`.
 */
export async function salvageFilters(text: string, file: string): Promise<{ filters: Filter[]; mode?: Mode }> {
  const found = new Diagnostics();
  const document = await inSlices(parseDocument(text, file, found, { isTolerant: true }));
  const isWellFormed = found.errorCount === 0;
  const fields = document && unwrap(document).fields(['mode', 'filters']);
  const read = await mapInSlices(fields?.filters?.items() ?? [], async (item) => {
    const own = new Diagnostics();
    const parts = await readFilter(item.reportingTo(own));
    const isSound = own.errorCount === 0;
    if (isSound && isWellFormed) return parts;
    if (item.fields(['namespaces'])?.namespaces) return parts.filter(({ namespaces }) => namespaces);
    return parts.flatMap((part) => (isSound && part.deny ? { ...part, allow: undefined } : []));
  });
  return { filters: read.flat(), mode: fields?.mode?.choice(MODES) };
}
