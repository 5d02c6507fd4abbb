import { truncateSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { SAVED_BYTES_PER_SECOND, Saver } from '../../src/base/saver.js';
import { testRuntime } from '../support/runtime.js';
import { testLab } from '../support/servers.js';

function saving({ bytes = 100, rate = 1024, delayMs } = {}) {
  const path = testLab().file('state', '');
  truncateSync(path, bytes);
  const runtime = testRuntime();
  const write = vi.fn(async () => {});
  const saver = new Saver({ what: 'the state', path, delayMs, bytesPerSecond: () => rate, write }, runtime);
  return { saver, write, runtime, clock: runtime.clock };
}

test('changes are gathered into one write, and an unchanged state is not written', async () => {
  const { saver, write, clock } = saving({ delayMs: 3000 });
  await saver.flush();
  saver.changed();
  await clock.advance(2000);
  saver.changed();
  expect(write).toHaveBeenCalledTimes(0);
  await clock.advance(1000);
  expect(write).toHaveBeenCalledTimes(1);
  await saver.flush();
  expect([write.mock.calls.length, clock.timers.size]).toEqual([1, 0]);
});

test('a change during a write is written too', async () => {
  const { saver, write, clock } = saving();
  write.mockImplementationOnce(async () => saver.changed());
  saver.changed();
  await clock.advance(10);
  expect(write).toHaveBeenCalledTimes(2);
});

test('a flush does not wait for its turn, and a closed saver leaves no timer', async () => {
  const { saver, write, clock } = saving({ bytes: 20_000_000 });
  saver.changed();
  await saver.flush();
  saver.close();
  saver.changed();
  expect([saver.hasRoom, clock.timers.size]).toEqual([false, 0]);
  await saver.flush();
  expect(write).toHaveBeenCalledTimes(2);
});

test('a failed write is reported once, and is tried every minute until it works', async () => {
  const { saver, write, clock, runtime } = saving();
  write.mockImplementation(async () => {
    throw Object.assign(new Error(`no room for state.${clock.now()}.tmp`), { code: 'ENOSPC' });
  });
  saver.changed();
  await clock.advance(150_000);
  expect(write).toHaveBeenCalledTimes(3);
  expect(runtime.logged.match(/cannot save the state in .*no room/g)).toHaveLength(1);
  write.mockResolvedValue();
  await clock.advance(600_000);
  expect(write).toHaveBeenCalledTimes(4);
});

test.each([100, 50_000, 20_000_000])(
  'files of %i bytes that never stop changing write under 1 GiB a day',
  async (bytes) => {
    // Small files reach their steady rate within minutes, so a part of the day stands for all of it.
    const parts = bytes > 1_000_000 ? 1 / 8 : 8;
    let written = 0;
    for (const rate of Object.values(SAVED_BYTES_PER_SECOND)) {
      const { saver, write, clock } = saving({ bytes, rate });
      write.mockImplementation(async () => saver.changed());
      saver.changed();
      await clock.advance(1000);
      write.mockClear();
      await clock.advance(86_400_000 / parts);
      written += write.mock.calls.length * (bytes + 16_384) * parts;
    }
    expect(written / 2 ** 30).toSatisfy((gibibytes) => gibibytes > 0.9 && gibibytes < 1);
  },
);
