import type { FleetStatus, Status } from '../admin/status.js';
import { systemClock as clock, sleep } from '../base/clock.js';
import { OperatorError } from '../base/errors.js';
import type { Agent } from './agents.js';
import { configMapFiles, uptakeOf, type WantedFiles } from './config-files.js';
import { fanOut } from './fan-out.js';
import type { Fleet } from './fleet.js';
import type { Answered } from './node-status.js';
import { askNodeStatus, summarize } from './status.js';

export type OnRound = (counts: { served: number; older: number; total: number }) => void;

/** Each question starts a process on its node, so the pause grows with the number of nodes that are still asked. */
const PAUSE_MS = { least: 1000, perNode: 20 };

/**
 * Asks until every chosen node serves what the ConfigMaps hold, one refuses it, or the time is up. A node that gives no
 * status is waited for, because a rollout may be about to replace its agent.
 */
export async function waitForConfiguration(fleet: Fleet, timeoutMs: number, onRound: OnRound): Promise<FleetStatus> {
  const deadline = clock.now() + timeoutMs;
  const seen = new Map<string, Status>();
  const ask = async (agent: Agent, wanted: WantedFiles): Promise<Answered> => {
    const key = `${agent.namespace}/${agent.pod}`;
    const before = seen.get(key);
    // A pod that serves is not asked again, unless a ConfigMap changes meanwhile.
    const stillServes = before && (await uptakeOf(before.configuration, wanted)).state === 'served';
    const status = stillServes ? before : await askNodeStatus(fleet, agent);
    seen.set(key, status);
    return { status, uptake: await uptakeOf(status.configuration, wanted) };
  };
  let agents = await fleet.agents();
  for (;;) {
    const filesOf = configMapFiles(fleet.reader);
    const results = await fanOut(agents, (agent) => ask(agent, filesOf(agent)));
    const forbidden = results.find(({ failure }) => failure?.kind === 'forbidden')?.failure;
    if (forbidden) throw new OperatorError(`cannot wait for the configuration: ${forbidden.reason}`, 'forbidden');
    const states = results.map(({ value, failure }) => value?.uptake.state ?? failure?.kind);
    const count = (wanted: (typeof states)[number]): number => states.filter((state) => state === wanted).length;
    const left = results.length - count('served');
    onRound({ served: count('served'), older: count('older'), total: results.length });
    const wait = count('refused') > 0 ? 'refused' : left === 0 ? 'served' : 'timeout';
    if (wait !== 'timeout' || clock.now() >= deadline) return { wait, ...(await summarize(fleet, results)) };
    await sleep(clock, Math.min(Math.max(PAUSE_MS.least, PAUSE_MS.perNode * left), deadline - clock.now()));
    // A long wait outlasts a moment in which the API server does not answer.
    agents = await fleet.agents().catch(() => agents);
  }
}
