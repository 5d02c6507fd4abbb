// Faults that happen to an agent while a pod asks 1,000 questions a second and never repeats one that is lost.
import { join } from 'node:path';
import { type Lab, type LaunchOptions, type Server, sleep, until } from '../lab/lab.js';
import type { LoadResult } from '../lab/load.js';

export const RATE = 1000;
/** One lease is 850 ms. */
export const ONE_LEASE = 0.85 * RATE;

/** What a fault needs of a lab: its agent, and the means to replace it. */
interface Subject {
  agent: Server;
  startAgent(options?: LaunchOptions): Promise<Server>;
  /** Rewrites the configuration, with these settings for the root zone. */
  reconfigure(settings: object): void;
}

/** The chaos run fails if a fault loses more than `mostLost` queries. Each fault leaves an agent serving. */
export interface Fault {
  name: string;
  title: string;
  mostLost: number;
  act(subject: Subject): Promise<unknown>;
}

export const failures = ({ lost, wrong }: LoadResult): number => lost + wrong;

/** Writes a configuration, and returns its path with the function that rewrites it. */
export function configure(lab: Lab, otherZones: object) {
  const path = join(lab.directory(), 'localdnsconfig.json');
  const reconfigure = (settings: object): void => {
    const root = { forwardDestination: 'VnetDNS', ...settings };
    lab.file(path, { mode: 'Required', kubeDNSOverrides: { '.': root, ...otherZones } });
  };
  reconfigure({});
  return { path, reconfigure };
}

export async function replaceAfter(subject: Subject, signal: NodeJS.Signals, options?: LaunchOptions): Promise<void> {
  await subject.agent.stop(signal);
  await sleep(700);
  subject.agent = await subject.startAgent(options);
}

export const FAULTS: Fault[] = [
  { name: 'stop', title: 'SIGTERM, then a new agent', mostLost: 0, act: (subject) => replaceAfter(subject, 'SIGTERM') },
  {
    name: 'upgrade',
    title: 'A new agent, then SIGTERM to the old one',
    mostLost: 0,
    async act(subject) {
      const old = subject.agent;
      subject.agent = await subject.startAgent();
      await old.stop();
    },
  },
  { name: 'kill', title: 'SIGKILL', mostLost: 20, act: (subject) => replaceAfter(subject, 'SIGKILL') },
  {
    name: 'freeze',
    title: 'Frozen for 2 s',
    mostLost: ONE_LEASE,
    async act({ agent }) {
      agent.signal('SIGSTOP');
      await sleep(2000);
      agent.signal('SIGCONT');
    },
  },
  {
    name: 'reload',
    title: 'Configuration reload',
    mostLost: 0,
    async act({ agent, reconfigure }) {
      const reloads = () => agent.output.split('reloaded the configuration').length;
      const before = reloads();
      reconfigure({ cacheDurationInSeconds: 100 + (Date.now() % 1000) });
      await until('the reload', () => reloads() > before);
    },
  },
];
