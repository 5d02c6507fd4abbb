import { expect, test, vi } from 'vitest';
import { kernelOf } from '../../src/host/kernel.js';
import { livingAmong } from '../../src/host/presence.js';
import { CommandFailed } from '../../src/host/run.js';
import { NO_FINDINGS, parseInstalledRules } from '../../src/host/table/installed-rules.js';
import { TableKeeper } from '../../src/host/table/table-keeper.js';
import { testRuntime } from '../support/runtime.js';
import { at } from '../support/world.js';

vi.mock('../../src/host/presence.js');

const rule = (listener, fallback) => ({ listener: at(listener)[0], fallbacks: at(fallback) });

test('of two agents only the newer writes the table, for both, and the older takes over when it has gone', async () => {
  const kernel = { table: undefined, writes: 0, living: ['agent1', 'agent2'] };
  livingAmong.mockImplementation((agents) => agents.filter((agent) => kernel.living.includes(agent)));
  const run = async (_program, args, script) => {
    if (args.includes('list')) return kernel.table ?? Promise.reject(new CommandFailed('No such file or directory'));
    Object.assign(kernel, { table: script, writes: kernel.writes + 1 });
    return '';
  };
  const agentWith = (name, rules) => {
    const keeper = new TableKeeper(name, { notrack: true, clientRate: 0 }, kernelOf(undefined), run, testRuntime());
    return () => keeper.read().then(() => keeper.write(rules, NO_FINDINGS));
  };
  const installed = () =>
    parseInstalledRules(kernel.table).map(({ agent, listener, fallbacks }) => [
      agent,
      listener.address,
      fallbacks[0].address,
    ]);
  const older = agentWith('agent1', [rule('169.254.10.11', '10.96.0.10'), rule('169.254.10.10', '192.0.2.53')]);
  const newer = agentWith('agent2', [rule('169.254.10.11', '10.96.0.53')]);

  for (const check of [older, newer, older, newer, older]) await check();
  expect(kernel.writes).toBe(2);
  expect(installed()).toEqual([
    ['agent2', '169.254.10.11', '10.96.0.53'],
    ['agent1', '169.254.10.10', '192.0.2.53'],
  ]);

  kernel.living = ['agent1'];
  await older();
  expect(installed()[0]).toEqual(['agent1', '169.254.10.11', '10.96.0.10']);
});

test('a set that fills while nft cannot list the table is still logged', async () => {
  const listingWith = (packets) => `counter overflow {\n packets ${packets} bytes 0\n}`;
  const run = vi.fn().mockResolvedValueOnce(listingWith(3));
  run.mockRejectedValueOnce(new Error('timed out')).mockResolvedValueOnce(listingWith(4));
  const runtime = testRuntime();
  const keeper = new TableKeeper('agent1', { notrack: true, clientRate: 0 }, kernelOf(undefined), run, runtime);
  await keeper.read();
  await expect(keeper.read()).rejects.toThrow('timed out');
  expect(runtime.logged).toBe('');
  await keeper.read();
  expect(runtime.logged).toContain('a set in our nftables table is full');
});
