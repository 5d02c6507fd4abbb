import { inSlices } from '../../base/slices.js';
import type { Facts, FileSnapshot } from '../../config/facts.js';
import { hostsLines, MAX_HOSTS_BYTES } from '../../config/hosts-file.js';
import type { HostsConfig } from '../../config/model.js';
import type { ResourceKind } from '../../resources/resources.js';
import { isWithin, isWithinAny, type Name, overlapsAny, reverseName, withoutDot } from '../../wire/name.js';
import type { StageDescriptor } from '../descriptor.js';
import { HostsTable, hostsStage } from './hosts.js';

interface HostsSpec {
  readonly config: HostsConfig;
  readonly file: FileSnapshot | undefined;
}

function fileOf({ file, reload }: HostsConfig, facts: Facts): FileSnapshot | undefined {
  return file === undefined ? undefined : facts.file(file, { maxBytes: MAX_HOSTS_BYTES, watch: reload });
}

const hostsTables: ResourceKind<HostsSpec, { table: HostsTable; readAt: number }> = {
  name: 'hosts',
  async open({ config, file }, { log, clock }) {
    const table = new HostsTable();
    await inSlices(table.add([config.entries], config));
    if (file?.fault) log.warn(`hosts: cannot read ${file.path}: ${file.fault}`);
    const onFault = (line: number, fault: string): void =>
      log.limited('WARNING', 'hosts', () => `${file?.path}:${line}: ${fault}`);
    await inSlices(table.add(hostsLines(file?.pieces ?? [], onFault), config));
    return { table, readAt: clock.wallNow() };
  },
};

export const hosts: StageDescriptor<HostsSpec> = {
  name: 'hosts',
  plan: ({ agentHosts, hosts: own }, { facts }) =>
    [agentHosts, own].flatMap((config) => (config ? [{ config, file: fileOf(config, facts) }] : [])),
  *specialNames({ hosts: config }, facts) {
    if (!config) return [];
    const names: Name[] = [];
    const zones = config.zones.filter((zone) => !isWithinAny(zone, config.fallthrough));
    for (const lines of [[config.entries], hostsLines(fileOf(config, facts)?.pieces ?? [], () => undefined)]) {
      for (const entries of lines) {
        for (const { name, address } of entries) {
          if (!isWithinAny(name, config.zones)) continue;
          names.push(name, ...(config.reverse ? [reverseName(address)] : []));
          if (name.startsWith('*.')) zones.push(name.slice(2));
          yield;
        }
      }
    }
    return [{ names }, { zones }];
  },
  *mayAnswerIn({ config, file }, domain) {
    if (!overlapsAny(domain, config.zones)) return false;
    if (!isWithinAny(domain, config.fallthrough) || config.entries.some(({ name }) => isWithin(name, domain)))
      return true;
    // Searching the text spares the plan from parsing a large file. A false match only turns local denials off.
    const pattern = new RegExp(withoutDot(domain).replace(/\W/g, '\\$&'), 'i');
    let before = '';
    for (const piece of file?.pieces ?? []) {
      before = before.slice(-domain.length) + piece;
      if (pattern.test(before)) return true;
      yield;
    }
    return false;
  },
  async build(spec, { tx }) {
    const { table, readAt } = await tx.use(hostsTables, spec);
    if (spec.file) {
      const labels = { hostsfile: spec.file.path };
      const size = tx.metrics.gauge('coredns_hosts_entries', 'Names in a hosts file and its inline entries.', labels);
      const time = tx.metrics.gauge('coredns_hosts_reload_timestamp_seconds', 'When a hosts file was last read.');
      tx.onCommit(() => {
        size.value = table.size;
        time.value = Math.max(time.value, readAt / 1000);
      });
    }
    return hostsStage(spec.config, table);
  },
};
