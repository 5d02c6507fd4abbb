import { progress } from '../bench/report.mjs';
import { sleep } from '../lab/lab.mjs';
import { queryFile, runLoad, usageOf } from '../lab/load.mjs';
import { ADDRESS } from '../lab/netns.mjs';
import { startScene } from './faults.mjs';

const ROUND_SECONDS = 10;

/**
 * Hits, misses that keep a full cache evicting, TCP clients that come and go, a silent upstream, reloads and scrapes.
 * Returns a sample of the agent after each round, and what the steady client counted.
 */
export async function soak(lab, minutes) {
  const scene = await startScene(lab, ['--cache-size', '8Mi']);
  const { neighbour, node, agent } = scene;
  const background = [
    [['uuuuuuuu.new.example 1 u', 'cached.example 1 -'], { rate: 2000 }],
    [['uuuuuuuu.silent.example 1 u'], { rate: 100 }],
    [['uuuuuuuu.tcp.example 28 u'], { rate: 200, tcp: 16 }],
  ].map(([lines, settings]) => [queryFile(lab, lines), settings]);
  const samples = [];
  const rounds = async () => {
    for (let round = 0; round < (minutes * 60) / ROUND_SECONDS; round++) {
      const pause = sleep(ROUND_SECONDS * 1000);
      scene.reconfigure({ maxConcurrent: 1000 + round });
      await Promise.all(
        background.map(([file, settings]) =>
          runLoad(neighbour, ADDRESS.clusterListener, file, { ...settings, seconds: ROUND_SECONDS - 1.5 }),
        ),
      );
      await node.metric('127.0.0.1:9253', 'process_open_fds');
      await pause;
      samples.push(usageOf(agent.pid));
      if (samples.length % 6 === 0)
        progress(`soak: ${samples.at(-1).resident.toFixed(0)} MiB, ${samples.at(-1).descriptors} descriptors`);
    }
  };
  return { samples, steady: await scene.during(rounds, { seconds: minutes * 60 + 120 }) };
}
