import { readdirSync, readFileSync } from 'node:fs';
import { repoPath } from './fixtures.js';

export const read = (path) => readFileSync(repoPath(path), 'utf8');

export const PAGES = [
  'README.md',
  'CHANGELOG.md',
  'CONTRIBUTING.md',
  ...readdirSync(repoPath('docs'), { recursive: true })
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

/** Gives the text of every code block in these languages, which are written as in `json|corefile`. */
export const examplesOf = (languages) =>
  PAGES.flatMap((page) =>
    [...read(page).matchAll(new RegExp(`\`\`\`(?:${languages})\\n([^\`]*)\`\`\``, 'g'))].map(([, text]) => text),
  );
