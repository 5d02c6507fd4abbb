import { beforeAll, describe, expect, test } from 'vitest';
import { FAULTS } from '../../scripts/chaos/faults.js';
import { confine, flood, METRICS, missStorm, startScene } from '../../scripts/chaos/overload.js';
import { Cgroup, cgroupObstacle } from '../../scripts/lab/cgroups.js';
import { until } from '../../scripts/lab/lab.js';
import { queryFile, runLoad } from '../../scripts/lab/load.js';
import { ADDRESS } from '../../scripts/lab/netns.js';
import { answeredBy } from '../support/answered-by.js';
import { sharedLab } from '../support/servers.js';

// These tests check outcomes. How many queries each fault costs is measured by `npm run chaos`.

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

  test.each(faults)('$title: no answer is wrong, and the agent answers afterwards', async ({ act }) => {
    expect((await scene.during(() => act(scene))).wrong).toBe(0);
    await answeredBy('agent', scene.pod, ADDRESS.clusterListener);
  });

  test.each(['SIGTERM', 'SIGKILL', 'SIGSTOP'])('after %s the fallback answers', async (signal) => {
    await answeredBy('agent', scene.pod, ADDRESS.clusterListener);
    scene.agent.signal(signal);
    await answeredBy('upstream', scene.pod, ADDRESS.clusterListener);
    await scene.agent.stop('SIGKILL');
    scene.agent = await scene.startAgent();
  });
});

describe('under overload', () => {
  const lab = sharedLab();
  let scene = {};
  beforeAll(async () => {
    scene = await startScene(lab, ['--client-rate-limit', 5000]);
  });

  test('the agent outlives a storm of misses to a silent upstream', async () => {
    expect((await missStorm(scene, 2)).wrong).toBe(0);
    await answeredBy('agent', scene.pod, ADDRESS.clusterListener);
  });

  test("one pod's flood is dropped and counted in the kernel, and its neighbour is still answered", async () => {
    expect((await flood(scene, 'cached.example 1 -', 1)).answered).toBeGreaterThan(0);
    await until('the count', async () => (await scene.node.metric(METRICS, 'neardns_rate_limited_packets_total')) > 0);
  });

  test.skipIf(cgroupObstacle(['memory']))(
    'under a memory limit the cache is sized to fit, and stays within it',
    async () => {
      await confine(scene, new Cgroup(lab).limitMemory(100 * 2 ** 20));
      const names = queryFile(lab, ['uuuuuuuu.demo.svc.cluster.local 28 u']);
      const fill = async () => {
        await runLoad(scene.pod, ADDRESS.clusterListener, names, { rate: 4000, seconds: 2 });
        const { cache } = await scene.agent.status();
        return cache.bytes > 0.99 * cache.maxBytes && cache;
      };
      const cache = await until('a full cache', fill, 60_000);
      expect(cache.maxBytes).toBe(4 * 2 ** 20);
      expect(cache.bytes).toBeLessThanOrEqual(cache.maxBytes);
    },
  );
});
