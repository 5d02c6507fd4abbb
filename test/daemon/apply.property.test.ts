import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { configText, giveViews, hostsText, NAMES, nameserversText, RECORDS } from '../support/edits.js';
import { holds } from '../support/properties.js';
import { seriesOf, startDaemon } from '../support/running.js';
import { sharedLab } from '../support/servers.js';
import { at, World } from '../support/world.js';

const lab = sharedLab();
const [hosts, nameservers] = [lab.file('hosts', ''), lab.file('resolv.conf', '')];
const records = lab.file('records.json', RECORDS);
const fill = (text) => text.replaceAll('HOSTS', hosts).replaceAll('NAMESERVERS', nameservers);
const FIRST = '. {\nbind 169.254.10.11\ncache\nforward . 10.0.0.1\n}\n';
const ON_HOST = { noHostSetup: false, nodeListen: at('169.254.10.10'), clusterListen: at('169.254.10.11') };

/** Series that count past traffic differ between an old process and a new one, so only their zone is compared. */
const withoutHistory = (series) =>
  series
    .filter((name) => !/^coredns_proxy_request_duration|zone="dropped"/.test(name))
    .map((name) => name.replace(/^coredns_dns_\w+\{(server="[^"]*",zone="[^"]*").*/, 'coredns_dns_ $1'));

/** All that can be seen of a server from outside, and all that it holds open. */
async function observe(world) {
  const answers = {};
  // A block's listeners share its cache, as in CoreDNS, so the order in which they are asked must be fixed.
  for (const [listener, { content }] of [...world.sockets].sort(([left], [right]) => left.localeCompare(right))) {
    for (const name of content.router ? NAMES : []) {
      const { rcode, data } = await world.ask(name, 'A', { listener });
      answers[`${listener} ${name}`] = [rcode, ...data];
    }
  }
  // Loop probes and the log's rate limits run out, and a changed resolv.conf is noticed.
  await world.clock.advance(5100);
  // A template's series appears with its first match, which a cache may have spared it.
  const series = (await seriesOf(world)).filter((name) => !name.startsWith('coredns_template_'));
  expect(series).toEqual([...new Set(series)]);
  return {
    answers,
    routes: Object.fromEntries(
      [...world.sockets].map(([address, { content }]) => [address, content.router ? 'dns' : content]),
    ),
    open: [...new Set([...world.open].map(({ name }) => name))]
      .filter((name) => !name.startsWith('subscription'))
      .sort(),
    openCount: [...world.open].filter(({ name }) => !name.startsWith('subscription')).length,
    subscription: world.applier.subscription?.domain,
    rules: world.host && world.applier.serving.fallbacks(),
    ruled: world.host?.history.at(-1).map(({ listener }) => listener),
    leased: world.host?.leased,
    series: [...new Set(withoutHistory(series))],
    periodicTimers: [...world.clock.timers].filter(({ periodMs }) => periodMs).length,
  };
}

describe.each([
  { title: 'an agent', role: 'agent', flags: ON_HOST },
  { title: 'an agent with records', role: 'agent', hasRecords: true, flags: { ...ON_HOST, records } },
  { title: 'a resolver', role: 'resolver', hasRecords: true, flags: { records } },
])('$title', (kind) => {
  const options = { ...kind, prepare: giveViews };
  const edit = fc.record({
    file: fc.oneof(
      { weight: 4, arbitrary: fc.tuple(fc.constant('config'), configText(kind).map(fill)) },
      { weight: 2, arbitrary: fc.tuple(fc.constant(hosts), hostsText) },
      fc.tuple(fc.constant(nameservers), nameserversText),
    ),
    whileStopped: fc.nat(3).map((n) => n === 0),
  });

  function resetFiles() {
    lab.file(hosts, '');
    lab.file(nameservers, 'nameserver 10.0.1.1\n');
  }

  function directoryWith(config) {
    const directory = lab.directory();
    lab.file(join(directory, 'config'), config);
    return directory;
  }

  async function freshStart(config) {
    const world = await startDaemon(directoryWith(config), options).catch(() => undefined);
    // An agent whose file cannot start keeps running, but only to fail open.
    const seen = world && !world.applier.serving.plan.placeholder ? await observe(world) : undefined;
    await world?.stop();
    return seen;
  }

  test('after any edits, reloads and restarts, it equals a fresh start from the last file that can start', async () => {
    await holds(
      fc.asyncProperty(fc.array(edit, { minLength: 2, maxLength: 6 }), async (edits) => {
        resetFiles();
        const directory = directoryWith(FIRST);
        let world = await startDaemon(directory, options);
        let [onDisk, lastGood] = [FIRST, FIRST];
        await observe(world);
        for (const { file, whileStopped } of edits) {
          if (whileStopped) await world.stop();
          const [name, text] = file;
          lab.file(name === 'config' ? join(directory, name) : name, text);
          if (name === 'config') onDisk = text;
          if (whileStopped) world = await startDaemon(directory, options);
          else await world.daemon.reload();
          await world.clock.advance(name === nameservers ? 700 : 0);
          // The watch notices the same edit, and its reload must find nothing left to do.
          await world.daemon.reload();

          const fromDisk = await freshStart(onDisk);
          if (fromDisk) lastGood = onDisk;
          expect(await observe(world)).toEqual(fromDisk ?? (await freshStart(lastGood)));
          await world.daemon.reload();
          expect(world.daemon.status().configuration.rejection === undefined).toBe(fromDisk !== undefined);
          expect(await world.runtime.metric('coredns_panics_total')).toBe(0);
        }
        await world.stop();
      }),
      10,
    );
  });

  async function servingOneOf(texts) {
    resetFiles();
    const world = new World(kind);
    giveViews(world);
    for (const text of [FIRST, ...texts]) {
      await world.configure(fill(text)).then(
        () => Object.assign(world, { text: fill(text) }),
        () => {},
      );
    }
    return world;
  }

  test('a failure at any step changes nothing, takes no address away, and leaks nothing', async () => {
    await holds(
      fc.asyncProperty(configText(kind), configText(kind), async (first, second) => {
        const world = await servingOneOf([first]);
        const before = await observe(world);
        for (let step = 0, isInjected = true; isInjected; step++) {
          world.stepsUntilFailure = step;
          world.host?.history.splice(0, world.host.history.length - 1);
          const error = await world.configure(fill(second)).catch((thrown) => thrown);
          world.stepsUntilFailure = Number.POSITIVE_INFINITY;
          if (!error) break;
          isInjected = error.message === 'an injected failure';
          expect(await observe(world)).toEqual(before);
          for (const rules of world.host?.history ?? []) expect(rules).toEqual(expect.arrayContaining(before.rules));
        }
        await world.close();
        await world.clock.advance(60_000);
        const leaked = [...world.open].filter(({ name }) => !name.startsWith('socket'));
        expect([leaked, world.clock.timers.size, world.applier.store.size]).toEqual([[], 0, 0]);
      }),
      25,
    );
  });

  test('applying a plan again opens and closes nothing, and a change of tuning keeps the cache', async () => {
    await holds(
      fc.asyncProperty(configText(kind), async (text) => {
        const world = await servingOneOf([text]);
        await observe(world);
        const counts = async () => [
          world.applier.store.size,
          await world.runtime.metric('coredns_cache_requests_total'),
        ];
        const [changes, before] = [world.changes, await counts()];
        await world.configure(world.text);
        expect([world.changes, await counts()]).toEqual([changes, before]);
        await world.configure(
          world.text.replace(/^(forward \. \S+)$/gm, '$1 {\nmax_fails 7\nexpire 3s\nread_timeout 1s\n}'),
        );
        expect(await counts()).toEqual(before);
      }),
      25,
    );
  });
});
