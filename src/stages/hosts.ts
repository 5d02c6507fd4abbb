import { messageOf } from '../base/errors.js';
import { FileWatch } from '../base/file-watch.js';
import { readText } from '../base/files.js';
import { MIB } from '../base/units.js';
import { parseHostsFile } from '../config/hosts-file.js';
import type { HostEntry, HostsConfig } from '../config/model.js';
import type { Runtime } from '../telemetry/runtime.js';
import { failure, makeAnswer } from '../wire/answer.js';
import { addressOfReverseName, isWithin, isWithinAny, type Name } from '../wire/name.js';
import { Flag, Rcode, Type } from '../wire/protocol.js';
import { addressRecord, addressType, nameRecord } from '../wire/records.js';
import { spelledQuestion } from './alias.js';
import type { Stage } from './stage.js';

const MAX_HOSTS_BYTES = 8 * MIB;

function add(map: Map<string, string[]>, key: string, value: string): void {
  const values = map.get(key);
  if (!values) map.set(key, [value]);
  else if (values.at(-1) !== value) values.push(value);
}

/** Inline entries and those of a hosts file, which is followed as it changes. */
export class HostsTable {
  private addresses = new Map<Name, string[]>();
  private names = new Map<string, Name[]>();
  private readonly zonesWithNames = new Map<Name, boolean>();
  private readonly watch: FileWatch | undefined;

  constructor(
    private readonly config: HostsConfig,
    private readonly runtime: Runtime,
    onChange: () => void,
  ) {
    if (config.file !== undefined && config.reload) {
      this.watch = new FileWatch(runtime.clock, () => {
        this.load();
        onChange();
      });
      this.watch.add(config.file);
    }
    this.fill(config.entries);
    this.load();
  }

  addressesOf(name: Name): readonly string[] | undefined {
    return this.addresses.get(name) ?? this.addresses.get(`*${name.slice(name.indexOf('.'))}`);
  }

  namesOf(address: string): readonly Name[] | undefined {
    return this.names.get(address);
  }

  hasNamesIn(zone: Name): boolean {
    const known = this.zonesWithNames.get(zone) ?? [...this.addresses.keys()].some((name) => isWithin(name, zone));
    this.zonesWithNames.set(zone, known);
    return known;
  }

  close(): void {
    this.watch?.close();
  }

  private load(): void {
    const { file, entries } = this.config;
    const { log, metrics, clock } = this.runtime;
    if (file === undefined) return;
    try {
      const onFault = (line: number, fault: string): void =>
        log.limited('WARNING', 'hosts', () => `${file}:${line}: ${fault}; the line is skipped`);
      this.fill([...entries, ...parseHostsFile(readText(file, MAX_HOSTS_BYTES), onFault)]);
      metrics.gauge('coredns_hosts_reload_timestamp_seconds', 'When a hosts file was last read.').value =
        clock.wallNow() / 1000;
    } catch (error) {
      log.warn(`hosts: ${messageOf(error)}`);
    }
    metrics.gauge('coredns_hosts_entries', 'Names in a hosts file and its inline entries.', { hostsfile: file }).value =
      this.addresses.size;
  }

  private fill(entries: readonly HostEntry[]): void {
    this.addresses = new Map();
    this.names = new Map();
    this.zonesWithNames.clear();
    for (const { name, address } of entries) {
      if (!isWithinAny(name, this.config.zones)) continue;
      add(this.addresses, name, address);
      if (this.config.reverse && !name.startsWith('*')) add(this.names, address, name);
    }
  }
}

export function hostsStage(config: HostsConfig, table: HostsTable): Stage {
  return (next) => (query) => {
    const { name, spelledName, type } = query;
    if (type === Type.PTR) {
      const names = table.namesOf(addressOfReverseName(name) ?? '');
      if (!names) return next(query);
      const answers = [...new Set(names)].map((target) => nameRecord(spelledName, Type.PTR, config.ttl, target));
      return makeAnswer(spelledQuestion(query), Flag.AA, { answers }, 'hosts');
    }
    if (!isWithinAny(name, config.zones)) return next(query);
    const addresses = table.addressesOf(name);
    const passesOn = !addresses || (config.passOtherTypes && type !== Type.A && type !== Type.AAAA);
    if (passesOn && isWithinAny(name, config.fallthrough)) return next(query);
    // As in CoreDNS: there is no SOA to make a denial with.
    if (!addresses) return failure(Rcode.SERVFAIL, 'hosts');
    const matching = [...new Set(addresses)].filter((address) => addressType(address) === type);
    const answers = matching.map((address) => addressRecord(spelledName, config.ttl, address));
    return makeAnswer(spelledQuestion(query), Flag.AA, { answers }, 'hosts');
  };
}
