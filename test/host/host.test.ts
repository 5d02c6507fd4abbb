import { expect, test } from 'vitest';
import { HostKeeper } from '../../src/host/keeper.js';
import { Lease } from '../../src/host/lease.js';
import { planLink } from '../../src/host/link.js';
import { CommandFailed } from '../../src/host/run.js';
import { formatRuleComments, parseInstalledRules } from '../../src/host/table/installed-rules.js';
import { PacketWatch } from '../../src/host/table/packet-watch.js';
import { renderRuleset } from '../../src/host/table/rules/ruleset.js';
import { readCounters } from '../../src/host/table/table.js';
import { testRuntime } from '../support/runtime.js';

const hooksWith = (rulesGeneration) => ({
  desired: () => [RULE],
  onRulesApplied() {},
  onChecked() {},
  rulesGeneration,
});
const RULE = {
  listener: { address: '169.254.10.11', port: 53 },
  fallbacks: ['10.96.0.53', '10.244.1.2'].map((address) => ({ address, port: 53 })),
};
const OPTIONS = { link: 'nodelocaldns', manageLink: false, manageRules: true, notrack: true, clientRate: 100 };

test('a link is made, adopted or left alone, and only our own old addresses are removed', () => {
  const plan = (links, obsolete = []) =>
    planLink(links, { name: 'l', addresses: ['169.254.10.11', 'fd00::a'], obsolete }).map((args) => args.join(' '));
  expect(plan([])).toEqual([
    'link add l type dummy',
    'link set l up',
    'address replace 169.254.10.11/32 dev l',
    'address replace fd00::a/128 dev l nodad',
  ]);
  const complete = [{ name: 'l', up: true, addresses: ['169.254.10.11', 'fd00::a', '169.254.20.10', '169.254.9.9'] }];
  expect([plan(complete), plan(complete, ['169.254.9.9'])]).toEqual([[], ['address del 169.254.9.9/32 dev l']]);
});

test('rule comments carry every fallback, and those of earlier releases are read too', () => {
  const rule = { ...RULE, agent: 'a1' };
  const comments = [
    ...formatRuleComments(rule),
    'b2 [fd00::a]:53 >> [fd00::b]:54',
    'b2 [fd00::a]:53 + [fd00::c]:54',
    'b2 169.254.10.10:53 > none',
  ];
  expect(parseInstalledRules(comments.map((comment) => `return comment "${comment}"`).join('\n'))).toEqual([
    rule,
    {
      agent: 'b2',
      listener: { address: 'fd00::a', port: 53 },
      fallbacks: ['fd00::b', 'fd00::c'].map((address) => ({ address, port: 54 })),
    },
    { agent: 'b2', listener: { address: '169.254.10.10', port: 53 }, fallbacks: [] },
  ]);
});

test('nothing but an address reaches nft', () => {
  const fallbacks = [...RULE.fallbacks, { address: '1.1.1.1; flush ruleset', port: 53 }];
  expect(() => renderRuleset([{ ...RULE, agent: 'a', fallbacks }], OPTIONS)).toThrow();
});

test('a feature that the kernel lacks is left out alone, and taken up when its module appears', async () => {
  const runtime = testRuntime();
  const kernel = { table: undefined, hasSocket: false };
  const run = async (_program, args, script) => {
    if (args.includes('list')) return kernel.table ?? Promise.reject(new CommandFailed('No such file or directory'));
    if (script.includes('socket') && !kernel.hasSocket) throw new CommandFailed('Could not process rule');
    if (!args.includes('--check')) kernel.table = script;
    return '';
  };
  const keeper = new HostKeeper(
    OPTIONS,
    hooksWith(() => undefined),
    run,
    runtime,
  );
  await keeper.reconcile();
  expect([keeper.table.missing, keeper.table.installed[0].fallbacks, keeper.rulesFault]).toEqual([
    ['socket'],
    RULE.fallbacks,
    undefined,
  ]);
  expect(kernel.table).toContain('limit rate');
  kernel.hasSocket = true;
  await runtime.clock.advance(604_000);
  await keeper.close();
  expect([keeper.table.missing, kernel.table]).toEqual([[], expect.stringContaining('socket wildcard')]);
});

test('one barred pod among others is not a node that is cut off, and old counts prove nothing', async () => {
  const runtime = testRuntime();
  const watch = new PacketWatch(runtime);
  const after = async (seconds, blocked, reached) => {
    await runtime.clock.advance(seconds * 1000);
    watch.update({ ...readCounters(''), blocked, reached });
    return [watch.someBlocked, watch.allCutOff];
  };
  expect(await after(0, 50, 0)).toEqual([false, false]);
  expect(await after(15, 60, 9)).toEqual([true, false]);
  expect(await after(75, 70, 9)).toEqual([true, true]);
  expect(await after(15, 80, 10)).toEqual([true, false]);
  expect(await after(300, 80, 10)).toEqual([false, false]);
});

test('nft is started only after a change to some table, or for counters that someone reads', async () => {
  const runtime = testRuntime();
  const kernel = { generation: 1, table: undefined, listings: 0 };
  const run = async (_program, args, script) => {
    if (!args.includes('list')) Object.assign(kernel, { table: script, generation: kernel.generation + 1 });
    else kernel.listings++;
    return kernel.table ?? Promise.reject(new CommandFailed('No such file or directory'));
  };
  const keeper = new HostKeeper(
    OPTIONS,
    hooksWith(() => kernel.generation),
    run,
    runtime,
  );
  await keeper.reconcile();
  kernel.listings = 0;
  await runtime.clock.advance(60_000);
  expect(kernel.listings).toBe(0);
  for (let scrape = 0; scrape < 10; scrape++) await keeper.recount();
  expect(kernel.listings).toBe(1);
  Object.assign(kernel, { table: undefined, generation: kernel.generation + 1 });
  await runtime.clock.advance(4000);
  await keeper.close();
  expect(kernel.table).toContain('notrack');
});

test('the lease waits for usable answers, counts a stall, and is waited out on release', async () => {
  const runtime = testRuntime();
  const state = { ready: false, renewals: 0, released: false };
  const lease = new Lease(
    () => state.ready,
    () => {},
    runtime,
  );
  await lease.holdFor([{ sendToSelf: () => ++state.renewals > 0 }]);
  await runtime.clock.advance(1500);
  expect([lease.held, state.renewals]).toEqual([false, 0]);
  state.ready = true;
  await runtime.clock.advance(1500);
  expect([lease.held, state.renewals]).toEqual([true, 6]);
  runtime.clock.time += 1000;
  await runtime.clock.advance(0);
  expect(await runtime.metric('neardns_lease_lapses_total')).toBe(1);
  lease.holdFor([]).then(() => Object.assign(state, { released: true }));
  await runtime.clock.advance(850);
  expect(state.released).toBe(false);
  await runtime.clock.advance(50);
  expect(state.released).toBe(true);
});
