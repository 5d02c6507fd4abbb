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

test('a tier follows another only into a lane that exists', () => {
  expect(planLanes(['netns', 'cluster', 'upgrade'], 2 * LANE_BYTES)).toEqual([['netns'], ['cluster', 'upgrade']]);
  expect(planLanes(['netns', 'upgrade'], 2 * LANE_BYTES)).toEqual([['netns', 'upgrade']]);
});
