import { expect, test } from 'vitest';
import { WaitingLine } from '../../src/base/waiting-line.js';
import { FakeClock } from '../support/fake-clock.js';

function lineOf(delayMs) {
  const [clock, woken] = [new FakeClock(), []];
  const line = new WaitingLine(delayMs, clock);
  const join = (name, then = () => {}) => line.join({ wake: () => then(woken.push([name, clock.now()])) }, clock.now());
  return { clock, woken, join };
}

test('each waiter that stays is woken at its own time, by one timer', async () => {
  const { clock, woken, join } = lineOf(400);
  const places = {};
  for (const name of ['first', 'second', 'third', 'fourth']) {
    places[name] = join(name);
    await clock.advance(50);
  }
  for (const name of ['first', 'third', 'third']) places[name].leave();
  expect(clock.timers.size).toBe(1);
  await clock.advance(1000);
  expect(woken).toEqual([
    ['second', 450],
    ['fourth', 550],
  ]);
  expect(clock.timers.size).toBe(0);
});

test('a waiter that throws, or brings in another, does not delay the rest', async () => {
  const { clock, woken, join } = lineOf(400);
  join('faulty', () => {
    join('late');
    throw new Error('a bug');
  });
  await clock.advance(10);
  join('next');
  await expect(clock.advance(1000)).rejects.toThrow('a bug');
  await clock.advance(1000);
  expect(woken).toEqual([
    ['faulty', 400],
    ['next', 410],
    ['late', 800],
  ]);
});
