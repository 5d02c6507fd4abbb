import { copyFileSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { historyLines } from '../../src/cli/history-lines.js';
import { since } from '../../src/cli/values.js';
import { nodeHistory } from '../../src/fleet/history.js';
import { HISTORY_MS } from '../../src/history/entries.js';
import { ApiError } from '../../src/kube/client.js';
import { FakeClock } from '../support/fake-clock.js';
import { fixture } from '../support/fixtures.js';
import { always, silent, soa } from '../support/replies.js';
import { startDaemon } from '../support/running.js';
import { rootZone, testLab } from '../support/servers.js';
import { at } from '../support/world.js';

const START = new FakeClock().wallNow();
const FILE = 'agent-history.jsonl';
const REQUEST = { filter: { since: 0 }, audit: false, maxSums: 10_000 };
const ON_A_NODE = { noHostSetup: false, nodeListen: [], clusterListen: at('169.254.10.11') };
const SERVFAIL = () => ({ rcode: 'SERVFAIL' });

function newNode() {
  const lab = testLab();
  lab.file('config', rootZone({ serveStale: 'Disable' }));
  async function start({ laterMs = 0, flags, host } = {}) {
    const prepare = (world) => {
      world.clock.wallOffset += laterMs;
      if (host) Object.assign(world.host, { recount() {}, countNow: async () => {} }, host);
    };
    const world = await startDaemon(lab.root, { prepare, flags: { lameduck: 0, ...(host && ON_A_NODE), ...flags } });
    onTestFinished(world.stop);
    const history = (request) => world.daemon.history.read({ ...REQUEST, ...request });
    const events = async (kind) =>
      (await history()).events
        .filter((event) => event.kind === kind)
        .map(({ from, until, ...rest }) => ({ ...rest, from: from - START, until: until && until - START }));
    return Object.assign(world, { history, events });
  }
  /** Stops the agent, and puts back the file that a kill would have left. */
  async function kill(world) {
    const [path, copy] = [join(lab.root, FILE), lab.directory()];
    await world.daemon.save();
    copyFileSync(path, join(copy, FILE));
    await world.stop();
    lab.file(FILE, readFileSync(join(copy, FILE)));

    utimesSync(path, new Date(world.clock.wallNow()), new Date(world.clock.wallNow()));
  }
  return { lab, start, kill };
}

/** Reads a log as a user does who may not enter the pod. */
function fromLog(text, request) {
  const fleet = {
    request: () => Promise.reject(new ApiError(403, 'no exec')),
    log: () => [text.slice(0, 1000), text.slice(1000)],
  };
  return nodeHistory(fleet, {}, { ...REQUEST, ...request });
}

describe('events', () => {
  test('tell when an upstream was down, and which edits were served or refused', async () => {
    const { lab, start } = newNode();
    const world = await start();
    world.fallback = silent;
    await world.ask('www.example');
    await world.clock.advance(10_000);
    expect(await world.events('upstream-down')).toMatchObject([
      { detail: '10.0.0.1:53', until: undefined },
      { detail: '10.96.0.10:53', until: undefined },
    ]);
    world.fallback = always('192.0.2.1');
    for (const config of ['{', rootZone({})]) {
      lab.file('config', config);
      await world.daemon.reload();
      await world.clock.advance(4000);
    }
    const ended = { until: expect.any(Number) };
    expect(await world.events('upstream-down')).toMatchObject([ended, ended]);
    expect(await world.events('refused')).toMatchObject([{ ...ended, detail: expect.stringContaining('config:1') }]);
    await world.stop();
    lab.file('config', rootZone({ protocol: 'ForceTCP' }));
    const changed = { detail: expect.stringContaining(`${lab.root}/config; the hash is now`) };
    expect(await (await start({ laterMs: 60_000 })).events('configuration')).toMatchObject([changed, changed]);
  });

  test('give each period of failing open its cause and its unseen queries', async () => {
    const { start, kill } = newNode();
    const serving = (unseenPackets) => ({ leaseTerm: { since: 0, until: 1e9 }, unseenPackets });
    const first = await start({ host: serving(100) });
    await first.clock.advance(10_000);
    first.host.leaseTerm.until = 10_500;
    first.clock.time = 14_000;
    first.host.leaseTerm = { since: 14_000, until: 1e9 };
    first.host.countNow = async () => Object.assign(first.host, { unseenPackets: 107 });
    await first.clock.advance(6000);
    await first.stop();
    const second = await start({ laterMs: 25_000, host: serving(110) });
    await second.clock.advance(5000);
    await kill(second);
    // A reboot has reset the counter.
    const third = await start({ laterMs: 90_000, host: serving(2) });
    expect(await third.events('failing-open')).toMatchObject([
      { from: 10_500, until: 14_000, unseen: 7, detail: 'the agent stalled' },
      { from: 20_000, until: 25_000, unseen: 3, detail: 'the agent was stopped' },
      { from: 30_000, until: 90_000, unseen: 2, detail: expect.stringContaining('ended without notice') },
    ]);
  });

  test('show a period that still lasts with its count so far, and none where two agents overlap', async () => {
    const { lab, start } = newNode();
    const host = { leaseTerm: { since: 0, until: 1e9 }, unseenPackets: 5 };
    await start({ host });
    expect(await (await start({ laterMs: 1, host })).events('failing-open')).toEqual([]);
    lab.file('config', { mode: 'Preferred' });
    const idle = await start({ laterMs: 2, host: { unseenPackets: 5 } });
    await idle.clock.advance(0);
    idle.host.unseenPackets = 45;
    expect(await idle.events('failing-open')).toMatchObject([
      { until: undefined, unseen: 40, detail: 'the mode is Preferred' },
    ]);
  });
});

describe('a restart', () => {
  test('keeps the history and the audit log for a day, and knows which names had resolved', async () => {
    const { lab, start } = newNode();
    const first = await start({ flags: { auditLog: true } });
    await first.ask('gone.example');
    first.fallback = SERVFAIL;
    await first.ask('broken.example');
    const [before, audited] = [await first.history(), await first.history({ audit: true })];
    await first.stop();
    let world = first;
    for (const laterMs of [7_200_000, 7_300_000]) {
      world = await start({ laterMs });
      world.fallback = () => ({ rcode: 'NXDOMAIN', authorities: [soa()] });
      await world.ask('gone.example');
      await world.stop();
    }
    expect((await world.history()).lookups).toEqual([
      ...before.lookups,
      expect.objectContaining({ kind: 'denied', count: 2 }),
    ]);
    expect(await world.history({ audit: true })).toEqual({ ...audited, auditLog: false });
    expect(statSync(join(lab.root, FILE)).mode & 0o777).toBe(0o600);
    await (await start({ laterMs: 2 * HISTORY_MS })).stop();
    for (const name of [FILE, 'agent-audit.jsonl'])
      expect(readFileSync(join(lab.root, name), 'utf8')).not.toContain('example');
  });

  test('opens files of format 1 whole', async () => {
    const { lab, start } = newNode();
    copyFileSync(fixture('saved/history-v1.jsonl'), join(lab.root, FILE));
    copyFileSync(fixture('saved/audit-v1.jsonl'), join(lab.root, 'agent-audit.jsonl'));
    const items = (name) =>
      readFileSync(fixture(`saved/${name}`), 'utf8')
        .split('\n')
        .slice(2, -2)
        .map(JSON.parse);
    const world = await start({ laterMs: 600_000 });
    const { events, lookups } = await world.history();
    expect([...events, ...lookups]).toEqual(expect.arrayContaining(items('history-v1.jsonl')));
    expect((await world.history({ audit: true })).lookups).toEqual(items('audit-v1.jsonl'));
  });

  test.each([
    ['damaged', (path, lab) => lab.file(path, '{"neardns":"history","version":1,"savedAt":1}\n{"cut')],
    ['a directory', (path) => mkdirSync(path)],
  ])('with a file that is %s costs only what was in it', async (_, spoil) => {
    const { lab, start } = newNode();
    spoil(join(lab.root, FILE), lab);
    const world = await start();
    world.fallback = SERVFAIL;
    await world.ask('broken.example');
    expect((await world.history()).lookups).toHaveLength(1);
    expect(world.runtime.logged).toContain('ignoring the history saved in');
  });

  test('finds when a killed agent last lived, and a file that has gone is written again', async () => {
    const { lab, start } = newNode();
    const world = await start();
    await world.daemon.save();
    await world.clock.advance(15_000);
    await vi.waitFor(() => expect(statSync(join(lab.root, FILE)).mtimeMs).toBe(START + 15_000), 60_000);
    rmSync(join(lab.root, FILE));
    await vi.waitFor(async () => {
      await world.clock.advance(15_000);
      expect(readdirSync(lab.root)).toContain(FILE);
    }, 60_000);
  });
});

describe('the log', () => {
  test('of a healthy node has four lines an hour', async () => {
    const world = await newNode().start();
    await world.clock.advance(60_000);
    world.runtime.logged = '';
    await world.ask('fine.example');
    await world.clock.advance(3_600_000);
    const lines = world.runtime.logged.trim().split('\n').map(JSON.parse);
    expect(lines).toMatchObject(Array(4).fill({ log: 'status', status: { ready: true, zones: [] } }));
    world.clock.time += 11 * 3_600_000;
    await world.clock.advance(0);
    expect(world.runtime.logged.match(/"recap":1/g)).toHaveLength(1);
  });

  test('gives the same history as the agent, after a restart and after kubelet has begun a new file', async () => {
    const { start } = newNode();
    const first = await start();
    first.fallback = SERVFAIL;
    for (let index = 0; index < 120; index++) await first.ask(`n${index}.example`);
    await first.stop();
    const world = await start({ laterMs: 60_000 });
    const fail = async (name) => {
      world.fallback = SERVFAIL;
      await world.ask(name);
      await world.clock.advance(60_000);
    };
    const expectSame = async () => {
      await world.applier.recorder.flush();
      const { lookups, events } = await world.history();
      const logged = await fromLog(world.runtime.logged);
      expect(logged).toMatchObject(JSON.parse(JSON.stringify({ lookups, events })));
      expect(logged.loggedFrom).toBeUndefined();
    };
    await fail('second.example');
    await expectSame();

    world.runtime.logged = '';
    await fail('third.example');
    vi.setSystemTime(world.clock.wallNow());
    onTestFinished(() => vi.useRealTimers());
    expect(await fromLog(world.runtime.logged)).toMatchObject({
      lookups: [{ name: 'third.example.' }],
      loggedFrom: START + 124_000,
      loggedSecondsAgo: 56,
    });
    for (let line = 0; line < 5; line++) {
      world.runtime.log.info('x'.repeat(500_000));
      await world.clock.advance(2000);
    }
    await fail('fourth.example');
    await expectSame();
  });

  test('is read past lines that are cut, of an unknown shape, or only look like records', async () => {
    const head = '{"time":"2026-01-01T00:00:00.000Z","level":"INFO","log":"history"';
    const sum = { kind: 'failed', name: 'real.', from: 1, until: 1, count: 1, types: [], rcodes: [] };
    const line = (...lookups) => `${head},"lookups":${JSON.stringify(lookups)},"events":[7]}\n`;
    const odd = [null, { ...sum, kind: 'later' }, { ...sum, from: 1e99 }, { ...sum, name: {} }];
    const text = `${head},"loo\n[INFO] ${line({ ...sum, name: 'forged.' })}${line(...odd, sum)}`;
    expect(await fromLog(text)).toMatchObject({ lookups: [sum], events: [] });
    await expect(fromLog('[INFO] CoreDNS\n')).rejects.toThrow('no exec, and its log holds no history');
  });
});

describe('the command', () => {
  const now = START + 3_600_000;
  const lookup = { kind: 'failed', name: 'db.example.', client: '10.244.1.5', types: ['A'], rcodes: ['SERVFAIL'] };
  const job = { ...lookup, namespace: 'bank', pod: 'report-x7', workload: 'Job/report', node: 'b' };
  const down = { kind: 'upstream-down', detail: '192.0.2.53:53', from: START + 1_800_000, until: START + 2_100_000 };
  const report = {
    since: START,
    lookups: [
      { ...job, from: START, until: START, count: 10 },
      { ...job, from: down.from, until: down.until, count: 480, error: 'timed out\u001b[2J' },
    ],
    events: ['a', 'b'].map((node) => ({ ...down, node })),
    nodes: [{ node: 'a' }, { node: 'b', loggedSecondsAgo: 95 }],
    failures: [{ node: 'c', reason: 'no route' }],
  };

  test('sums over time and nodes, draws a timeline, and escapes what it prints', () => {
    expect(historyLines(report, { now, audit: false, limit: 20, drawsTimeline: true })).toEqual([
      'The last 1h, on 2 of 3 nodes. Times are UTC, and it is 01:00:00 now.',
      'Read from logs, as last written: b 1m35s ago',
      '',
      'Timeline',
      `  failed         ▁${'·'.repeat(29)}██████${'·'.repeat(24)}`,
      `  upstream down  ${'·'.repeat(30)}██████${'·'.repeat(24)}`,
      `                 00:00:00${' '.repeat(44)}01:00:00`,
      '',
      'Failed lookups',
      '  FIRST     LAST      QUERIES  NAME         ASKED BY        WORKLOAD    NODE  RESULT',
      '  00:00:00  00:35:00  490      db.example.  bank/report-x7  Job/report  b     SERVFAIL: timed out\\u{1b}[2J',
      '',
      'Events',
      '  TIME      LASTED  NODE  EVENT',
      '  00:30:00  5m      a, b  the upstream 192.0.2.53:53 was down',
      '',
      'No answer',
      '  c: no route',
    ]);
  });

  test('takes --since as a duration, or as a time that names its zone', () => {
    vi.setSystemTime(now);
    onTestFinished(() => vi.useRealTimers());
    const times = ['1h', '60m', '2026-01-01T00:00:00Z', '2026-01-01 02:00+02:00'].map(since);
    expect([...times, since('1d')]).toEqual([START, START, START, START, now - HISTORY_MS]);
    for (const text of ['10', '2026-01-01T00:00:00', '2027-01-01T00:00:00Z', 'yesterday'])
      expect(() => since(text)).toThrow('is not a duration such as 90m');
  });
});
