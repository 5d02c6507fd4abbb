import { buildCommit, RELEASE, RELEASES } from '../../scripts/lab/releases.js';
import { BIN } from '../../scripts/setup.mjs';

export const RELEASED = buildCommit(RELEASE);
/** Each row is a release's commit and its executable. */
export const ALL_RELEASED = RELEASES.map((commit) => [commit, buildCommit(commit)]);

/** Each row is a title, the executable that runs first, and the one that follows it. */
export const DIRECTIONS = [
  ["from the release to today's build", RELEASED, BIN],
  ["from today's build back to the release", BIN, RELEASED],
];
