import { defineConfig } from 'vitest/config';
import { TIERS } from './scripts/tiers.js';

const FUZZ_FACTOR = Number(process.env.FUZZ_FACTOR ?? 1);
const filesOf = (tier: string) => `test/**/*.${tier}.test.ts`;

// The time limits only end a test that hangs. The limits are long, because a busy machine can be ten times slower.
export default defineConfig({
  test: {
    projects: Object.entries(TIERS).map(
      ([name, { workers, needsRoot, globalSetup = [], testSeconds = 300, hookSeconds = 300 }], index) => ({
        test: {
          name,
          include: [name === 'unit' ? 'test/**/*.test.ts' : filesOf(name)],
          exclude: name === 'unit' ? Object.keys(TIERS).map(filesOf) : [],
          testTimeout: testSeconds * 1000 * FUZZ_FACTOR,
          hookTimeout: hookSeconds * 1000,
          globalSetup: [needsRoot ? 'scripts/test/require-enclosure.ts' : [], globalSetup].flat(),
          maxWorkers: workers,
          // Kubernetes' programs live only for minutes here, so they trade memory for less garbage collection.
          env: { GOGC: '300' },
          sequence: { groupOrder: index },
        },
      }),
    ),
  },
});
