// Divides the tiers among lanes, which run side by side.
import { TIERS } from '../tiers.js';

/** The hungriest tier is cluster, which runs two Kubernetes control planes at once. */
export const LANE_BYTES = 4 * 2 ** 30;

/** Tiers that can run beside the rest get lanes of their own while the memory lasts. There is always one lane. */
export function planLanes(tiers: string[], memoryBytes: number): string[][] {
  const spareLanes = Math.max(0, Math.floor(memoryBytes / LANE_BYTES) - 1);
  const apart = tiers.filter((name) => TIERS[name].runsBeside).slice(0, spareLanes);
  const ownLanes = apart.map((first) => tiers.filter((name) => name === first || TIERS[name].follows === first));
  const together = tiers.filter((name) => !ownLanes.flat().includes(name));
  return [together, ...ownLanes].filter((lane) => lane.length > 0);
}
