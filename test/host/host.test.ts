import { expect, onTestFinished, test } from 'vitest';
import { HostKeeper } from '../../src/host/keeper.js';
import { kernelOf } from '../../src/host/kernel.js';
import { Lease } from '../../src/host/lease.js';
import { planLink } from '../../src/host/link.js';
import { CommandFailed, runCommand } from '../../src/host/run.js';
import {
  formatFindings,
  formatRuleComments,
  NO_FINDINGS,
  parseFindings,
  parseInstalledRules,
} from '../../src/host/table/installed-rules.js';
import { renderRuleset } from '../../src/host/table/rules/ruleset.js';
import { testRuntime } from '../support/runtime.js';

const RULE = {
  listener: { address: '169.254.10.11', port: 53 },
  fallbacks: ['10.96.0.53', '10.244.1.2'].map((address) => ({ address, port: 53 })),
};
const OPTIONS = { link: 'nodelocaldns', manageLink: false, manageRules: true, notrack: true, clientRate: 100 };

function keeperWith(kernel, run, runtime, options = OPTIONS) {
  const keeper = new HostKeeper('agent', options, { ...kernelOf(undefined), ...kernel }, run, runtime);
  onTestFinished(keeper.close);
  return Object.assign(keeper, { check: () => keeper.read([RULE]).then(() => keeper.apply([RULE], NO_FINDINGS)) });
}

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

test('rule comments carry every fallback and finding, and those of earlier releases are read too', () => {
  const rule = { ...RULE, agent: 'a1', differentViews: true };
  const comments = [
    ...formatRuleComments(rule),
    'b2 [fd00::a]:53 >> [fd00::b]:54',
    'b2 [fd00::a]:53 + [fd00::c]:54',
    'b2 169.254.10.10:53 > none',
  ];
  const findings = { sources: [{ pods: ['10.244.0.2', '10.244.0.3'], result: 'kept' }], trackedFor: ['fd00::2'] };
  const listing = [...comments, ...formatFindings(findings)].map((comment) => `return comment "${comment}"`).join('\n');
  expect(parseFindings(listing)).toEqual(findings);
  expect(parseInstalledRules(listing)).toMatchObject([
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
  const findings = { sources: [{ pods: ['1.1.1.1; flush ruleset'], result: 'kept' }], trackedFor: [] };
  expect(() => renderRuleset([{ ...RULE, agent: 'a' }], { ...OPTIONS, findings })).toThrow();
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
  const keeper = keeperWith({}, run, runtime);
  await keeper.check();
  expect([keeper.table.missing, keeper.table.installed[0].fallbacks, keeper.rulesFault]).toEqual([
    ['socket'],
    RULE.fallbacks,
    undefined,
  ]);
  expect(kernel.table).toContain('limit rate');
  kernel.hasSocket = true;
  await runtime.clock.advance(604_000);
  await keeper.check();
  expect([keeper.table.missing, kernel.table]).toEqual([[], expect.stringContaining('socket wildcard')]);
});

test.each([
  ['the writes and one probe', (args, script) => script.includes('socket') || !args.includes('--check')],
  ['the writes that keep the sets', (args, script) => !args.includes('--check') && !script.includes('delete table')],
])('an nft that is killed in %s costs no feature and no set', async (_, isKilled) => {
  const kernel = { table: undefined, kills: 2 };
  const run = async (_program, args, script) => {
    if (args.includes('list')) return kernel.table ?? Promise.reject(new CommandFailed('No such file or directory'));
    if (isKilled(args, script) && kernel.kills-- > 0) return runCommand('sh', ['-c', 'kill -KILL $$']);
    if (!args.includes('--check')) kernel.table = script;
    return '';
  };
  const keeper = keeperWith({}, run, testRuntime());
  await keeper.check();
  expect([kernel.table, keeper.rulesFault]).toEqual([undefined, expect.stringContaining('SIGKILL')]);
  await keeper.check();
  expect([keeper.table.missing, keeper.rulesFault]).toEqual([[], undefined]);
  expect(kernel.table).toContain('socket wildcard');
});

test.each([
  ['exit 1', true],
  ['ulimit -c 0; kill -ABRT $$', true],
  ['kill -KILL $$', false],
])('whether a program that ends with "%s" has refused', async (script, expected) => {
  const error = await runCommand('sh', ['-c', script]).catch((thrown) => thrown);
  expect([error instanceof Error, error instanceof CommandFailed]).toEqual([true, expected]);
});

test('a program gets its input, and each way in which it fails is named', async () => {
  const input = 'ä\n'.repeat(100_000);
  expect(await runCommand('cat', [], input)).toBe(input.trimEnd());
  await expect(runCommand('sh', ['-c', 'echo Operation not permitted >&2; exit 1'], input)).rejects.toThrow(
    /exit 1: Operation not permitted \(this needs root/,
  );
  await expect(runCommand('false', [])).rejects.toThrow('false: it ended with status 1');
  await expect(runCommand('/nonexistent', [], input)).rejects.toMatchObject({ notInstalled: true });
  await expect(runCommand('/etc/passwd', [])).rejects.toThrow('EACCES');
});

test('nft is started only after a change to some table, and never for the counters', async () => {
  const runtime = testRuntime();
  const kernel = { generation: 1, table: undefined, listings: 0 };
  const run = async (_program, args, script) => {
    if (!args.includes('list')) Object.assign(kernel, { table: script, generation: kernel.generation + 1 });
    else kernel.listings++;
    return kernel.table ?? Promise.reject(new CommandFailed('No such file or directory'));
  };
  const keeper = keeperWith({ rulesGeneration: () => kernel.generation, packets: () => 7 }, run, runtime);
  keeper.table.takeChange();
  await keeper.check();
  kernel.listings = 0;
  await runtime.clock.advance(60_000);
  await keeper.check();
  expect([kernel.listings, keeper.table.takeChange()]).toEqual([0, false]);
  keeper.table.recount();
  expect([kernel.listings, keeper.table.listing.packets.diverted]).toEqual([0, 7]);
  Object.assign(kernel, { table: undefined, generation: kernel.generation + 1 });
  await keeper.check();
  expect(keeper.table.takeChange()).toBe(true);
  expect(kernel.table).toContain('notrack');
});

test('ip is started only after a change to some link, and a link that went down unnoticed is set up again', async () => {
  const runtime = testRuntime();
  const kernel = { generation: 1, flags: ['UP'], commands: [] };
  const run = async (_program, args, input) => {
    kernel.commands.push(input ?? args.join(' '));
    return JSON.stringify([{ ifname: OPTIONS.link, flags: kernel.flags, addr_info: [{ local: '127.0.0.1' }] }]);
  };
  const options = { ...OPTIONS, manageLink: true, manageRules: false };
  const keeper = keeperWith({ linksGeneration: () => kernel.generation }, run, runtime, options);
  const commandsAfter = async (ms) => {
    await runtime.clock.advance(ms);
    await keeper.apply([{ listener: { address: '127.0.0.1', port: 53 }, fallbacks: [] }], NO_FINDINGS);
    return kernel.commands.splice(0);
  };
  await commandsAfter(0);
  expect(await commandsAfter(60_000)).toEqual([]);
  kernel.generation++;
  expect(await commandsAfter(4000)).toHaveLength(1);
  Object.assign(kernel, { generation: 3, flags: [] });
  expect(await commandsAfter(4000)).toEqual([]);
  expect(await commandsAfter(30_000)).toContain('link set nodelocaldns up\n');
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
