import { beforeAll, describe, expect, test } from 'vitest';
import {
  confine,
  FAULTS,
  flood,
  hasCgroups,
  METRICS,
  missStorm,
  startScene,
  throttle,
} from '../../scripts/chaos/faults.mjs';
import { sleep, until } from '../../scripts/lab/lab.mjs';
import { queryFile, runLoad, usageOf } from '../../scripts/lab/load.mjs';
import { ADDRESS } from '../../scripts/lab/netns.mjs';
import { sharedLab } from '../support/servers.js';

describe.each([
  ['the add-on', [], FAULTS],
  // Node 20 cannot share a TCP port without the add-on, so there agents cannot overlap.
  ['node:dgram', ['--no-addon'], FAULTS.filter(({ title }) => /^SIG/.test(title))],
])('with %s', (_, flags, faults) => {
  const lab = sharedLab();
  let scene = {};
  beforeAll(async () => {
    scene = await startScene(lab, flags);
  });

  test.each(faults)('$title loses at most $mostLost of 1,000 queries a second', async ({ act, mostLost }) => {
    const { failed, answered } = await scene.during(() => act(scene));
    expect(failed).toBeLessThanOrEqual(mostLost);
    expect(answered).toBeGreaterThan(500);
  });
});

describe('under overload', () => {
  const lab = sharedLab();
  let scene = {};
  beforeAll(async () => {
    scene = await startScene(lab);
  });

  test('20,000 misses a second to a silent upstream leave hits answered, within 128 MiB', async () => {
    const { answered, sent, peak } = await missStorm(scene, 5);
    expect(answered / sent).toBeGreaterThanOrEqual(0.99);
    expect(peak).toBeLessThanOrEqual(128);
  });

  test("one pod's flood is dropped and counted in the kernel, and neither starves its neighbour nor is handed on", async () => {
    const { answered, sent, diverted } = await flood(scene, 'cached.example 1 -', 3);
    expect([answered / sent >= 0.99, diverted]).toEqual([true, 0]);
    await until(
      'the count',
      async () => (await scene.node.metric(METRICS, 'neardns_rate_limited_packets_total')) > 1000,
    );
  });

  test.runIf(hasCgroups())('a throttled agent does not flap', async () => {
    expect((await throttle(scene, { millicores: 100, rate: 1000, seconds: 8 })).diverted).toBe(0);
  });

  test.runIf(hasCgroups())(
    'under a memory limit the cache is sized to fit, and stays within it when full',
    async () => {
      const { limit, start } = await confine(scene, 'memory');
      limit('memory.limit_in_bytes', 128 * 2 ** 20);
      await start();
      await runLoad(scene.pod, ADDRESS.clusterListener, queryFile(lab, ['uuuuuuuu.demo.svc.cluster.local 28 u']), {
        count: 100_000,
        seconds: 30,
      });
      await sleep(100);
      const { cache } = await scene.agent.status();
      expect(cache.maxBytes).toBeLessThan(16 * 2 ** 20);
      expect(cache.bytes / cache.maxBytes).toBeGreaterThan(0.99);
      expect(usageOf(scene.agent.pid).peak).toBeLessThan(128);
    },
  );
});
