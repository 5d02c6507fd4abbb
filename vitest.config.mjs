import { defineConfig } from 'vitest/config';
import './scripts/tools.mjs';

// A file's tier is in its name: cache.test.ts is a unit test, serving.process.test.ts starts real processes.
const SLOW_TIERS = ['process', 'peers', 'netns', 'cluster'];
const FUZZ_FACTOR = Number(process.env.FUZZ_FACTOR ?? 1);

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: 'unit',
          include: ['test/**/*.test.ts'],
          exclude: [`test/**/*.{${SLOW_TIERS}}.test.ts`],
          testTimeout: 60_000 * FUZZ_FACTOR,
          maxWorkers: 2,
        },
      },
      ...SLOW_TIERS.map((name, index) => ({
        test: {
          name,
          include: [`test/**/*.${name}.test.ts`],
          testTimeout: name === 'cluster' ? 240_000 : 90_000 * FUZZ_FACTOR,
          hookTimeout: name === 'cluster' ? 600_000 : 90_000,
          // Some tiers mostly wait, so several files run at once. Those that count lost queries have the machine to themselves.
          maxWorkers: { process: 3, peers: 2, netns: 1, cluster: 1 }[name],
          // Each step of a cluster's life builds on the one before, so the rest would only time out.
          bail: name === 'cluster' ? 1 : 0,
          sequence: { groupOrder: index + 1 },
        },
      })),
    ],
  },
});
