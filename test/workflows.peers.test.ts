import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { repoPath } from './support/fixtures.js';
import { testLab } from './support/servers.js';

// actionlint has shellcheck read each step's commands.
test.each(readdirSync(repoPath('.github/workflows')))('actionlint finds no fault in %s', async (name) => {
  const result = await testLab().attempt(['actionlint', `.github/workflows/${name}`], { cwd: repoPath('') });
  expect(result).toMatchObject({ status: 0, output: '' });
});
