import { inSlices, pauseIfDue } from '../../base/slices.js';
import type { FileSnapshot } from '../../config/files.js';
import { hostsLines } from '../../config/hosts-file.js';
import type { HostsConfig } from '../../config/model.js';
import type { ResourceKind } from '../../resources/resources.js';
import { isWithin, isWithinAny, overlapsAny, withoutDot } from '../../wire/name.js';
import type { StageDescriptor } from '../descriptor.js';
import { HostsTable, hostsStage } from './hosts.js';

interface HostsSpec {
  readonly config: HostsConfig;
  readonly file: FileSnapshot | undefined;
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
    [agentHosts, own].flatMap((config) =>
      config
        ? [{ config, file: config.file === undefined ? undefined : facts.files.lastingSnapshot(config.file) }]
        : [],
    ),
  async mayAnswerIn({ config, file }, domain) {
    if (!overlapsAny(domain, config.zones)) return false;
    if (!isWithinAny(domain, config.fallthrough) || config.entries.some(({ name }) => isWithin(name, domain)))
      return true;
    // Searching the text spares the plan from parsing a large file. A false match only turns local denials off.
    const pattern = new RegExp(withoutDot(domain).replace(/\W/g, '\\$&'), 'i');
    let before = '';
    for (const piece of file?.pieces ?? []) {
      before = before.slice(-domain.length) + piece;
      if (pattern.test(before)) return true;
      await pauseIfDue();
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
