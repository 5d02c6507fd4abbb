import { buildCommit, RELEASES } from '../../scripts/lab/releases.js';

/** Builds the releases once, for all the files of the upgrade tier. */
export default function setup() {
  for (const commit of RELEASES) buildCommit(commit);
}
