// Times `neardns status --all-nodes` against an imitated API server whose nodes all answer as one real agent did.
import { freeAddress } from '../lab/client.js';
import { type Lab, listeningOnlyOn } from '../lab/lab.js';
import { agentPod, nodeObject, startSimulatedFleet } from '../lab/simulated-fleet.js';
import { type Figures, markdownTable, type Options, progress, withSpread } from './report.js';

export const TOOLS = ['openssl'];

const ANSWER_MS = 300;
/** With its managed fields, a real agent's Pod or a Node is about this large. */
const OBJECT_BYTES = 10_000;
const NODES = 500;
const SILENT_COUNTS = [0, 10];

async function realStatus(lab: Lab): Promise<string> {
  const [dns, http, upstream] = [await freeAddress(), await freeAddress(), await freeAddress()];
  const listeners = [...listeningOnlyOn(dns), '--metrics-listen', http];
  const agent = await lab.serve(['agent', ...listeners, '--upstream', upstream, '--cluster-dns', upstream]);
  const { stdout } = await agent.ask('status', '--json');
  await agent.stop();
  return `{"result":${stdout}}`;
}

export async function run(lab: Lab, options: Options): Promise<Figures> {
  const status = await realStatus(lab);
  const rows = [];
  for (const silent of SILENT_COUNTS) {
    const names = Array.from({ length: NODES }, (_, index) => `node-${index}`);
    const objects = names.flatMap((name) => [agentPod(name), nodeObject(name)]);
    const api = await startSimulatedFleet(
      lab,
      objects.map((object) => ({ ...object, padding: 'x'.repeat(OBJECT_BYTES) })),
    );
    const silentPods = new Set(Array.from({ length: silent }, (_, index) => `agent-node-${(index * NODES) / silent}`));
    api.exec = (session) => {
      if (silentPods.has(session.pod)) return;
      setTimeout(() => {
        session.stdout(status);
        session.exit(0);
      }, ANSWER_MS);
    };
    const seconds: number[] = [];
    for (let round = 0; round < options.rounds; round++) {
      const startedAt = performance.now();
      const { stdout, stderr } = await lab.neardns(['status', '--all-nodes', '--kubeconfig', api.kubeconfig]);
      seconds.push((performance.now() - startedAt) / 1000);
      if (!stdout.startsWith(`${NODES} nodes: ${NODES - silent} serving`))
        throw new Error(`a wrong report:\n${stdout}${stderr}`);
      progress(`${NODES} nodes, ${silent} silent: ${seconds[round].toFixed(1)} s`);
    }
    rows.push([NODES, silent, withSpread(seconds, 1)]);
  }
  return { text: markdownTable(['Nodes', 'Of them silent', '`status --all-nodes`, s'], rows) };
}
