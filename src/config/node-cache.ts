import { join } from 'node:path';
import { messageOf } from '../base/errors.js';
import { quote } from '../base/text.js';
import { parseName } from '../wire/name.js';
import type { Diagnostic } from './diagnostics.js';
import { type Loaded, orUnreadable, parseConfig } from './load.js';
import type { Config, Target } from './model.js';
import type { ReadOptions } from './read-options.js';
import { parseServer } from './server-address.js';
import type { Sources } from './sources.js';

interface NodeCacheFiles {
  readonly template: string;
  /** The directory of the kube-dns ConfigMap. It need not exist. */
  readonly kubeDnsDirectory: string;
  readonly localAddresses: readonly string[];
}

const MAX_UPSTREAM_NAMESERVERS = 3;

function readServers(value: unknown): string[] {
  if (!Array.isArray(value)) throw new Error('servers must be given as a list');
  for (const server of value) {
    if (typeof server !== 'string' || !parseServer(server) || /[\s#"{}]/.test(server)) {
      throw new Error(`${quote(String(server))} is not an IP address with an optional port`);
    }
  }
  return value;
}

/** One server block for each stub domain, as NodeLocal DNSCache appends them. */
function stubBlocks(value: unknown, addresses: string): string {
  if (typeof value !== 'object' || Array.isArray(value)) throw new Error('it must map each domain to its servers');
  const blocks = Object.entries(value ?? {}).map(([domain, list]) => {
    const servers = readServers(list);
    if (!parseName(domain) || servers.length === 0) throw new Error(`${quote(domain)} is no domain, or has no server`);
    return `\n${domain} {\n errors\n cache 30\n bind ${addresses}\n forward . ${servers.join(' ')}\n}\n`;
  });
  return blocks.join('');
}

function upstreamTargets(value: unknown): Target[] {
  const servers = readServers(value ?? []);
  if (servers.length > MAX_UPSTREAM_NAMESERVERS)
    throw new Error(`it lists more than ${MAX_UPSTREAM_NAMESERVERS} servers`);
  return servers.flatMap((text) => parseServer(text) ?? []).map((server) => ({ kind: 'server', ...server }));
}

/** As in NodeLocal DNSCache, `upstreamNameservers` also lifts `force_tcp`. */
function withUpstreams(config: Config, to: readonly Target[]): Config {
  const zones = config.zones.map((zone) => ({
    ...zone,
    forwards: zone.forwards.map((forward) => {
      if (!forward.to.some(({ kind }) => kind === 'node')) return forward;
      return { ...forward, to, transport: forward.transport === 'tcp' ? ('client' as const) : forward.transport };
    }),
  }));
  return { ...config, zones };
}

function readKey(sources: Sources, path: string): unknown {
  // Reading a key records it, so that it is watched and is kept with the last good configuration.
  const text = sources.read(path).trim();
  return text === '' ? null : JSON.parse(text);
}

/** Fills NodeLocal DNSCache's Corefile template, and applies the kube-dns ConfigMap to it. */
export function loadNodeCacheConfig(files: NodeCacheFiles, options: ReadOptions): Promise<Loaded> {
  return orUnreadable(async () => {
    const { sources } = options;
    const addresses = files.localAddresses.join(' ');
    const template = sources.read(files.template);
    let stubs = '';
    let upstreams: Target[] = [];
    const remarks: Diagnostic[] = [];
    for (const key of sources.list(files.kubeDnsDirectory)) {
      const path = join(files.kubeDnsDirectory, key);
      try {
        if (key === 'stubDomains') stubs = stubBlocks(readKey(sources, path), addresses);
        if (key === 'upstreamNameservers') upstreams = upstreamTargets(readKey(sources, path));
      } catch (error) {
        // As in NodeLocal DNSCache: this ConfigMap is optional, and must not keep a node's cache from starting.
        const fix = 'write JSON such as {"corp.example": ["192.0.2.53"]} or ["192.0.2.53"]';
        remarks.push({ severity: 'warning', file: path, line: 1, message: `not applied: ${messageOf(error)}`, fix });
      }
    }
    const filled = template
      .replace(/__PILLAR__LOCAL__DNS__(?=:\d)/g, files.localAddresses[0].replace(/^.*:.*$/, '[$&]'))
      .replaceAll('__PILLAR__LOCAL__DNS__', addresses)
      .replaceAll('__PILLAR__DNS__SERVER__', '')
      .replaceAll('__PILLAR__DNS__DOMAIN__', options.clusterDomain);
    const loaded = await parseConfig(filled + stubs, files.template, options);
    if (upstreams.length > 0 && !template.includes('__PILLAR__UPSTREAM__SERVERS__')) {
      const message = 'upstreamNameservers has no effect: the template has no __PILLAR__UPSTREAM__SERVERS__';
      remarks.push({ severity: 'notice', file: files.template, line: 1, message });
      upstreams = [];
    }
    const config = loaded.config && upstreams.length > 0 ? withUpstreams(loaded.config, upstreams) : loaded.config;
    return { config, diagnostics: [...loaded.diagnostics, ...remarks] };
  });
}
