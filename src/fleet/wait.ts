import type { FleetStatus } from '../admin/status.js';
import { systemClock as clock, sleep } from '../base/clock.js';
import { OperatorError } from '../base/errors.js';
import { type Agent, onePerNode } from './agents.js';
import { configMapFiles, uptakeOf, type WantedFiles } from './config-files.js';
import { fanOut, type NodeResult } from './fan-out.js';
import type { Fleet } from './fleet.js';
import type { Answered, StatusReading } from './node-status.js';
import { listResolvers, readNodeStatus, summarize } from './status.js';

interface Counts {
  readonly served: number;
  readonly older: number;
  readonly total: number;
}

export type OnRound = (nodes: Counts, resolvers: Counts) => void;

/** Each question starts a process on its node, so the pause grows with the number of nodes that are still asked. */
const PAUSE_MS = { least: 1000, perNode: 20 };

const stateOf = ({ value, failure }: NodeResult<Answered>) => value?.uptake.state ?? failure?.kind;

function countsOf(results: readonly NodeResult<Answered>[]): Counts {
  const count = (wanted: ReturnType<typeof stateOf>) => results.filter((each) => stateOf(each) === wanted).length;
  return { served: count('served'), older: count('older'), total: results.length };
}

/**
 * Asks until every chosen node and every resolver serves what the ConfigMaps hold, one refuses it, or the time is up. A
 * pod that gives no status is waited for, because a rollout may be about to replace it.
 */
export async function waitForConfiguration(fleet: Fleet, timeoutMs: number, onRound: OnRound): Promise<FleetStatus> {
  const deadline = clock.now() + timeoutMs;
  const seen = new Map<string, StatusReading>();
  const ask = async (agent: Agent, wanted: WantedFiles): Promise<Answered> => {
    const key = `${agent.namespace}/${agent.pod}`;
    const before = seen.get(key);
    // A pod that serves is not asked again, unless a ConfigMap changes meanwhile.
    const stillServes = before && (await uptakeOf(before.status.configuration, wanted)).state === 'served';
    const reading = stillServes ? before : await readNodeStatus(fleet, agent);
    seen.set(key, reading);
    return { ...reading, uptake: await uptakeOf(reading.status.configuration, wanted) };
  };
  const list = async () => {
    const pods = await fleet.pods();
    return { pods, resolvers: await fleet.need("the resolver's pods", listResolvers(fleet, pods)) };
  };
  let present = await list();
  for (;;) {
    const filesOf = configMapFiles(fleet.reader);
    const [nodes, resolvers] = await Promise.all(
      [onePerNode(present.pods), present.resolvers].map((pods) => fanOut(pods, (pod) => ask(pod, filesOf(pod)))),
    );
    const all = [...nodes, ...resolvers];
    const forbidden = all.find(({ failure }) => failure?.kind === 'forbidden')?.failure;
    if (forbidden) throw new OperatorError(`cannot wait for the configuration: ${forbidden.reason}`, 'forbidden');
    onRound(countsOf(nodes), countsOf(resolvers));
    const left = all.length - countsOf(all).served;
    const wait = all.map(stateOf).includes('refused') ? 'refused' : left === 0 ? 'served' : 'timeout';
    if (wait !== 'timeout' || clock.now() >= deadline) {
      const leavesNames = nodes.some(({ value }) => value?.status.routes.some(({ shortcut }) => !shortcut));
      const reason = 'CoreDNS answers some names, and does not show which Corefile it has loaded';
      const unchecked = leavesNames ? [{ check: "CoreDNS's own reload", reason }] : [];
      return { wait, ...(await summarize(fleet, { pods: present.pods, nodes, resolvers }, unchecked)) };
    }
    await sleep(clock, Math.min(Math.max(PAUSE_MS.least, PAUSE_MS.perNode * left), deadline - clock.now()));
    // A long wait outlasts a moment in which the API server does not answer.
    present = await list().catch(() => present);
  }
}
