import { expect, test } from 'vitest';
import { LANE_BYTES, planLanes } from '../../scripts/test/lanes.js';

const TIERS = ['unit', 'netns', 'cluster', 'kernel'];

test.each([
  [0.5, [TIERS]],
  [1.9, [TIERS]],
  [2, [['unit', 'netns', 'kernel'], ['cluster']]],
  [3, [['unit', 'netns'], ['cluster'], ['kernel']]],
  [50, [['unit', 'netns'], ['cluster'], ['kernel']]],
])('with memory for %d lanes, every tier runs once', (lanes, expected) => {
  expect(planLanes(TIERS, lanes * LANE_BYTES)).toEqual(expected);
});

test('no lane is empty', () => {
  expect(planLanes(['cluster'], 3 * LANE_BYTES)).toEqual([['cluster']]);
});
