// The load generator and its upstream, and what a process costs.
import { readdirSync, readFileSync } from 'node:fs';
import { splitAddress } from './client.js';
import type { Host, Lab, Process, StartOptions } from './lab.js';

/** The first lines of load.c describe each setting. */
export interface LoadSettings {
  cpu?: number;
  seconds?: number;
  count?: number;
  window?: number;
  rate?: number;
  tcp?: number;
  ports?: number;
  exact?: number;
}

export interface LoadResult {
  sent: number;
  answered: number;
  wrong: number;
  lost: number;
  seconds: number;
  p50us: number;
  p99us: number;
  cpuSeconds: number;
}

let files = 0;

/** A file of queries for `startLoad`. Each line is `NAME TYPE FLAGS`, as load.c describes. */
export function queryFile(lab: Lab, lines: string[]): string {
  return lab.file(`queries-${files++}.txt`, `${lines.join('\n')}\n`);
}

/** `finish` ends the load early; `result` waits for its end. Both give what load.c prints. */
export function startLoad(place: Host, server: string, file: string, { cpu, ...settings }: LoadSettings) {
  const { host, port } = splitAddress(server);
  const pairs = Object.entries(settings).map(([key, value]) => `${key}=${value}`);
  const load = place.start([place.lab.compile('load.c'), host, port, file, ...pairs], { cpu });
  const result = async (): Promise<LoadResult> => {
    if ((await load.exited) !== 0) throw new Error(`the load generator failed: ${load.output}`);
    return JSON.parse(load.stdout);
  };
  const finish = () => {
    load.signal('SIGTERM');
    return result();
  };
  return { result, finish };
}

export const runLoad = (...args: Parameters<typeof startLoad>) => startLoad(...args).result();

/** The p99 of all queries. One that got no right answer is slower than any that did. */
export const tailOf = ({ p99us, lost, wrong, sent }: LoadResult): number =>
  lost + wrong > sent / 100 ? Number.POSITIVE_INFINITY : p99us;

export function startUpstream(place: Host, server: string, options?: StartOptions): Promise<Process> {
  const { host, port } = splitAddress(server);
  return place.start([place.lab.compile('upstream.c'), host, port], options).waitFor(/listening/);
}

/** Memory in MiB, open descriptors, and CPU seconds with those of ended children. */
export function usageOf(pid: number) {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const mebibytes = (field: string) => Number(new RegExp(`${field}:\\s+(\\d+)`).exec(status)?.[1]) / 1024;
  const ticks = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11, 15);
  return {
    resident: mebibytes('VmRSS'),
    anonymous: mebibytes('RssAnon'),
    peak: mebibytes('VmHWM'),
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
    cpuSeconds: ticks.reduce((sum, count) => sum + Number(count), 0) / 100,
  };
}
