import type { LoadSettings } from '../lab/load.js';
import { BASELINE, COREDNS, LIMIT, US, WITHOUT_ADDON } from './peers.js';

export interface Workload {
  title: string;
  queries(): string[];
  servers: string[];
  settings?: LoadSettings;
  /** How many queries fill the cache before the first round. */
  warmUp?: number;
  isLatency?: boolean;
  /** With this, the table has a row for the CPU time of each answer. */
  cpuTitle?: string;
}

const PEERS = [COREDNS, 'Unbound', 'dnsdist', 'dnsmasq'];

/** Seeded, so that every server and every run gets the same queries. */
function seededRandom(seed: number): () => number {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

export function hitNames(count: number): string[] {
  const random = seededRandom(1);
  const names = Array.from({ length: count }, (_, index): [number, string] => [
    random(),
    `service${index}.team${index % 100}.svc.cluster.local`,
  ]);
  return names.sort((a, b) => a[0] - b[0]).map(([, name]) => name);
}

/** Names in no fixed order, so that neither a cache's order of use nor the processor's prefetching helps. */
export function hits(count: number): string[] {
  const random = seededRandom(2);
  const names = hitNames(count);
  return [...names, ...Array.from({ length: 3 * count }, () => names[Math.floor(random() * count)])].map(
    (name) => `${name} 1 -`,
  );
}

export const outsideHits = (count: number): string[] =>
  hits(count).map((line) => line.replace('svc.cluster.local', 'example'));

export const MISS = 'uuuuuuuu.udp.example 1 u';

/** One query in twenty is for a new name. The others go round this many outside names. */
export const everydayQueries = (names = 100): string[] =>
  Array.from({ length: names }, (_, index) => (index % 20 ? `www.site${index}.example 1 -` : MISS));

/** Lookups as glibc makes them under ndots:5, of 10,000 names with Zipf's law. One query in twenty is a miss. */
function mix(): string[] {
  const random = seededRandom(3);
  const lines: string[] = [];
  let misses = 0;
  while (lines.length < 200_000) {
    const rank = Math.floor(10_000 ** random());
    const edns = random() < 0.5 ? 'e' : '-';
    const isMiss = misses < 0.05 * lines.length;
    const outside = `www.site${rank}.example`;
    const walk =
      rank % 5 < 2
        ? [`service${rank}.default.svc.cluster.local`]
        : [...['default.svc.', 'svc.', ''].map((part) => `${outside}.${part}cluster.local`), outside];
    const queries = (isMiss ? ['uuuuuuuu.new.example'] : walk).flatMap((name) => [`${name} 1`, `${name} 28`]);
    lines.push(...queries.map((query, index) => `${query} ${edns}${isMiss ? 'u' : ''}${index === 0 ? 'n' : ''}`));
    if (isMiss) misses += queries.length;
  }
  return lines;
}

/** The workloads that fill caches with new names come last. */
export const WORKLOADS: Record<string, Workload> = {
  hits: {
    title: 'UDP hits',
    cpuTitle: 'CPU for a UDP hit, µs',
    queries: () => hits(10_000),
    servers: [US, BASELINE, WITHOUT_ADDON, ...PEERS, LIMIT],
  },
  latency: {
    title: 'p99 latency at 10,000 queries/s, µs',
    queries: () => hits(10_000),
    settings: { rate: 10_000 },
    isLatency: true,
    servers: [US, BASELINE, WITHOUT_ADDON, ...PEERS, LIMIT],
  },
  tcp: {
    title: 'Pipelined TCP hits',
    queries: () => hits(10_000),
    settings: { tcp: 4, window: 256 },
    servers: [US, BASELINE, COREDNS, 'Unbound', 'dnsdist', LIMIT],
  },
  large: {
    title: 'UDP hits, 100,000 entries',
    queries: () => hits(100_000),
    warmUp: 100_000,
    servers: [US, BASELINE, COREDNS, 'Unbound', 'dnsdist', LIMIT],
  },
  mix: {
    title: 'Realistic mix',
    queries: mix,
    warmUp: 200_000,
    settings: { ports: 1 },
    servers: [US, BASELINE, COREDNS, 'Unbound', 'dnsdist', LIMIT],
  },
  'udp-misses': {
    title: 'All misses, UDP upstream',
    cpuTitle: 'CPU for a UDP miss, µs',
    queries: () => [MISS],
    // Under this load dnsmasq 2.90 can stop answering and spin, which takes half of the core from the other servers.
    servers: [US, BASELINE, WITHOUT_ADDON, ...PEERS.filter((name) => name !== 'dnsmasq'), LIMIT],
  },
  'tcp-misses': {
    title: 'All misses, TCP upstream',
    cpuTitle: 'CPU for a TCP miss, µs',
    queries: () => ['uuuuuuuu.tcp.example 1 u'],
    servers: [US, BASELINE, COREDNS, LIMIT],
  },
};
