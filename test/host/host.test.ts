import { expect, test } from 'vitest';
import { HostKeeper } from '../../src/host/keeper.js';
import { Lease } from '../../src/host/lease.js';
import { planLink, refuseIpvsTakeover } from '../../src/host/link.js';
import { renderRuleset } from '../../src/host/ruleset.js';
import { CommandFailed } from '../../src/host/run.js';
import { testRuntime } from '../support/runtime.js';

const hooksWith = (rulesGeneration) => ({ wishes: () => [WISH], onRulesApplied() {}, rulesGeneration });
const WISH = {
  listener: { address: '169.254.10.11', port: 53 },
  fallback: { address: '10.96.0.10', port: 53 },
  masquerade: false,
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

test('an address that IPVS holds is refused, with the reason', () => {
  expect(() => refuseIpvsTakeover([{ name: 'kube-ipvs0', addresses: ['10.96.0.10'] }], ['10.96.0.10'])).toThrow(
    /IPVS mode/,
  );
});

test('nothing but an address reaches nft', () => {
  expect(() =>
    renderRuleset([{ ...WISH, agent: 'a', fallback: { address: '1.1.1.1; flush ruleset', port: 53 } }], OPTIONS),
  ).toThrow();
});

test('a kernel without the socket match gets plain NOTRACK, and it is said once', async () => {
  const runtime = testRuntime();
  const scripts = [];
  const run = async (_program, args, script) => {
    if (args.includes('list')) return scripts.at(-1) ?? Promise.reject(new CommandFailed('No such file or directory'));
    if (script.includes('socket')) throw new CommandFailed('Could not process rule');
    scripts.push(script);
    return '';
  };
  const keeper = new HostKeeper(
    OPTIONS,
    hooksWith(() => undefined),
    run,
    runtime,
  );
  await keeper.reconcile();
  await runtime.clock.advance(30_000);
  await keeper.close();
  expect(scripts).toEqual([expect.stringContaining('udp dport 53 notrack')]);
  expect(keeper.claims[0].fallback).toBeUndefined();
  expect(runtime.logged.match(/plain NOTRACK/g)).toHaveLength(1);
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
  expect([lease.held, state.renewals]).toEqual([true, 10]);
  runtime.clock.time += 1000;
  await runtime.clock.advance(0);
  expect(await runtime.metric('neardns_lease_lapses_total')).toBe(1);
  lease.holdFor([]).then(() => Object.assign(state, { released: true }));
  await runtime.clock.advance(850);
  expect(state.released).toBe(false);
  await runtime.clock.advance(50);
  expect(state.released).toBe(true);
});
