import { rmSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { encodeQuery } from '../../scripts/lab/client.js';
import { writeCniResult } from '../../scripts/lab/cni-cache.js';
import { trace } from '../../src/admin/trace.js';
import { CONFIG, filtering, isBlocked, NODE, PODS, STRANGER } from '../support/filters.js';
import { cname } from '../support/replies.js';
import { testLab } from '../support/servers.js';
import { at } from '../support/world.js';

const MALWARE = { name: 'malware', deny: ['evil.example'] };
const SANDBOXES = {
  name: 'sandboxes',
  namespaces: ['sandbox-*'],
  allow: ['packages.example'],
  seeNamespaces: ['shared'],
};
const HIDING = { ...SANDBOXES, allow: undefined };

describe('a denied name', () => {
  test("is blocked on both listeners although a neighbour has cached it, and the neighbour's answer stays", async () => {
    const server = await filtering([SANDBOXES]);
    for (const listener of ['127.0.0.10:53', '127.0.0.11:53']) {
      const outcomes = [];
      for (const who of ['sandbox-1', 'bank', 'sandbox-1', 'bank', NODE])
        outcomes.push(await server.outcome(who, 'cdn.example', 'A', { listener }));
      expect(outcomes).toEqual(['Blocked', 'NOERROR', 'Blocked', 'NOERROR', 'NOERROR']);
    }
  });

  test('is not asked for as the target of an ExternalName, and resolves as soon as the filter is lifted', async () => {
    const server = await filtering([MALWARE]);
    const alias = 'to-evil.sandbox-1.svc.cluster.local';
    expect([await server.outcome('bank', alias), server.left()]).toEqual(['Blocked', []]);
    await server.edit([]);
    expect(await server.outcome('bank', alias)).toBe('NOERROR');
  });

  test('is blocked behind an alias in an answer that was cached before, and in a stale one', async () => {
    const server = await filtering([]);
    expect(await server.outcome('bank', 'cloaked.packages.example')).toBe('NOERROR');
    await server.edit([MALWARE]);
    server.world.fallback = () => undefined;
    expect(await server.outcome('bank', 'cloaked.packages.example')).toBe('Blocked');
    await server.world.clock.advance(120_000);
    expect(await server.outcome('bank', 'cloaked.packages.example')).toBe('Blocked');
  });

  test('shares a miss with a neighbour, and each gets its own verdict', async () => {
    const server = await filtering([{ ...MALWARE, namespaces: ['sandbox-1'] }]);
    const replies = ['sandbox-1', 'bank'].map((who) =>
      server.world.send('hop.cdn.example', 'A', { client: PODS[who], edns: 1232 }),
    );
    await server.world.clock.advance(10);
    expect([replies.map(({ reply }) => isBlocked(reply)), server.left()]).toEqual([[true, false], ['hop.cdn.example']]);
  });

  test('cannot pass for an allowed one by a dot inside a label', async () => {
    const server = await filtering([SANDBOXES]);
    const bytes = encodeQuery('secretXpackages.example', 'A', { edns: 1232 });
    bytes[bytes.indexOf('X')] = '.'.charCodeAt(0);
    expect(isBlocked(server.world.sendBytes(bytes, { client: PODS['sandbox-1'] }).reply)).toBe(true);
  });
});

describe('a hidden Service', () => {
  test.each([
    ['its name', 'A', 'db.bank.svc.cluster.local', 'nx.bank.svc.cluster.local'],
    ['its namespace', 'A', 'bank.svc.cluster.local', 'none.svc.cluster.local'],
    ['SRV', 'SRV', '_http._tcp.db.bank.svc.cluster.local', '_http._tcp.nx.bank.svc.cluster.local'],
    ['a pod name', 'A', '10-1-1-1.bank.pod.cluster.local', '10-1-1-1.none.pod.cluster.local'],
    ['PTR', 'PTR', '1.2.96.10.in-addr.arpa', '2.2.96.10.in-addr.arpa'],
    ['another type of its reverse name', 'TXT', '1.2.96.10.in-addr.arpa', '2.2.96.10.in-addr.arpa'],
    ['an alias', 'A', 'to-bank.sandbox-1.svc.cluster.local', 'to-nothing.sandbox-1.svc.cluster.local'],
  ])('cannot be told by %s from one that does not exist', async (_, type, existing, absent) => {
    const server = await filtering([HIDING]);
    const shapeOf = async (who, name) => {
      const { rcode, flags, answer, authority, additional, opt } = await server.ask(who, name, type);
      return { rcode, flags, records: [...answer, ...authority, ...additional], opt };
    };
    expect(await shapeOf('sandbox-1', existing)).toEqual(await shapeOf('sandbox-1', absent));
    expect(await shapeOf('bank', existing)).not.toEqual(await shapeOf('bank', absent));
    expect(await server.outcome('sandbox-1', existing, type)).toBe('Blocked');
  });

  test('does not show by the failure of an upstream for every other address', async () => {
    const server = await filtering([HIDING]);
    server.world.fallback = () => ({ rcode: 'SERVFAIL' });
    expect(await server.outcome('sandbox-1', '2.2.96.10.in-addr.arpa', 'PTR')).toBe('Blocked');
  });

  test('is left out of the names of an address that it shares with a visible one', async () => {
    const server = await filtering([HIDING]);
    const namesFor = async (who) => (await server.ask(who, '9.9.244.10.in-addr.arpa', 'PTR')).data;
    expect(await namesFor('sandbox-1')).toEqual(['one.peers.sandbox-1.svc.cluster.local.']);
    expect(await namesFor('bank')).toHaveLength(2);
  });

  test("is hidden under the Corefile's second domain too", async () => {
    const corefile = '.:53 {\nkubernetes cluster.local old.local\nforward . /etc/resolv.conf\n}\n';
    const server = await filtering([HIDING], { files: { Corefile: corefile } });
    const { follow } = server.world.settings;
    follow.corefile = `${server.lab.root}/Corefile`;
    await server.reload();
    expect(await server.outcome('sandbox-1', 'db.bank.svc.old.local')).toBe('Blocked');
    expect(await server.outcome('sandbox-1', 'web.sandbox-1.svc.old.local')).not.toBe('Blocked');
  });
});

describe('a client', () => {
  test('without a pod name must pass the filters of all namespaces, unless they fail open', async () => {
    const server = await filtering([SANDBOXES]);
    expect([await server.outcome(STRANGER, 'cdn.example'), await server.outcome(NODE, 'cdn.example')]).toEqual([
      'Blocked',
      'NOERROR',
    ]);
    expect(server.world.runtime.logged).toContain(`${STRANGER} is neither the node nor a known pod`);
    await server.edit([{ ...SANDBOXES, failOpen: true }]);
    expect(await server.outcome(STRANGER, 'cdn.example')).toBe('NOERROR');
  });

  test("that takes over a neighbour's address is filtered from its first query on", async () => {
    const server = await filtering([SANDBOXES]);
    expect(await server.outcome('bank', 'cdn.example')).toBe('NOERROR');
    writeCniResult(server.cniCache, 'sandbox-9/app', [PODS.bank]);
    await server.world.clock.advance(50);
    expect(await server.outcome(PODS.bank, 'cdn.example')).toBe('Blocked');
  });

  test('is not freed by the loss of the pod names, and the agent then leaves the others to the kernel', async () => {
    const flags = { noHostSetup: false, nodeListen: [], clusterListen: at('169.254.10.11') };
    const prepare = ({ host }) => Object.assign(host, { recount() {}, countNow() {} });
    const server = await filtering([SANDBOXES], { flags, prepare });
    rmSync(server.cniCache, { recursive: true });
    await server.world.clock.advance(50);
    expect(await server.outcome('sandbox-1', 'cdn.example', 'A', { listener: '169.254.10.11:53' })).toBe('Blocked');
    expect([server.world.daemon.canAnswer(), server.status().whyNotReady]).toEqual([
      false,
      [expect.stringContaining('the filters need pod names')],
    ]);
  });

  test('that has asked without a name, where no pod has one, keeps a filter for namespaces from being enforced', async () => {
    const server = await filtering([], { flags: { cniCache: testLab().root } });
    await server.ask(STRANGER, 'cdn.example');
    await server.edit([SANDBOXES]);
    expect(server.status().configuration.rejection).toContain(`names none, though ${STRANGER} has asked`);
    expect(await server.outcome(STRANGER, 'cdn.example')).toBe('NOERROR');
  });

  test('passes the health check under an empty allow list', async () => {
    const server = await filtering([{ name: 'nothing', allow: [] }]);
    expect(await server.outcome(NODE, 'health-check.localdns.local')).toBe('NOERROR');
  });
});

describe('the resolver', () => {
  test('applies the filters for everyone, and keeps the aliases so that an agent can name the cause', async () => {
    const server = await filtering([MALWARE, SANDBOXES], { role: 'resolver' });
    expect(await server.outcome(STRANGER, 'x.evil.example')).toBe('Blocked');
    expect(await server.outcome(STRANGER, 'cdn.example')).toBe('NOERROR');
    const reply = await server.ask(STRANGER, 'to-evil.sandbox-1.svc.cluster.local');
    expect([isBlocked(reply), reply.data, server.left()]).toEqual([true, ['c2.evil.example.'], ['cdn.example']]);

    const agent = await filtering([MALWARE], { flags: { records: undefined } });
    agent.world.fallback = ({ questions: [{ name }] }) => ({
      rcode: 'NXDOMAIN',
      answers: [cname(name, 'c2.evil.example')],
    });
    for (const _ of ['miss', 'hit'])
      expect(await agent.outcome('bank', 'to-evil.sandbox-1.svc.cluster.local')).toBe('Blocked');
  });

  test('answers the reverse names of its own records under an allow list, by which agents find its pods', async () => {
    const server = await filtering([{ name: 'nothing', allow: [] }], { role: 'resolver' });
    expect(await server.outcome(NODE, '1.0.96.10.in-addr.arpa', 'PTR')).toBe('NOERROR');
    expect([await server.outcome(NODE, '9.0.96.10.in-addr.arpa', 'PTR'), server.left()]).toEqual(['Blocked', []]);
  });

  const whole = JSON.stringify({ ...CONFIG, filters: [MALWARE, SANDBOXES] });
  test.each([
    ['a wrong key elsewhere', whole.replace('kubeDNSOverrides', 'kubeDNSOverrider')],
    ['a missing comma', whole.replace('"Required",', '"Required"')],
    ['a misspelt namespaces', whole.replace('"namespaces"', '"namespace"')],
    ['a brace that cuts namespaces off', whole.replace('"namespaces"', '"allow":[]},"namespaces"')],
    ['a list that is missing', whole.replace('"deny"', '"denyFiles":["gone"],"deny"')],
  ])('that starts beside a file with %s neither lifts a filter nor widens one', async (_, text) => {
    const server = await filtering(text, { role: 'resolver' });
    expect(server.status().configuration.rejection).toBeDefined();
    expect([await server.outcome(NODE, 'evil.example'), await server.outcome(NODE, 'cdn.example')]).toEqual([
      'Blocked',
      'NOERROR',
    ]);
  });
});

describe('what is denied', () => {
  const rowsOf = async ({ world }) => {
    const { lookups } = await world.daemon.history.read({ filter: { since: 0 }, audit: false, maxSums: 100 });
    return lookups.map(({ kind, namespace, name, count, filters }) => [kind, namespace, name, count, filters]);
  };
  const searchFor = async (server, name) => {
    for (const domain of ['.sandbox-1.svc.cluster.local', '.svc.cluster.local', '.cluster.local', '.ec2.internal', ''])
      if ((await server.ask('sandbox-1', name + domain)).data.length > 0) return true;
    return false;
  };

  test.each([
    ['Enforce', 'blocked', false],
    ['Audit', 'would-block', true],
  ])('under %s is counted as %s, and the search list of an allowed name is not', async (action, kind, resolves) => {
    const server = await filtering([{ ...SANDBOXES, action }]);
    expect([await searchFor(server, 'www.packages.example'), await rowsOf(server)]).toEqual([true, []]);
    expect((await server.ask('sandbox-1', 'db.bank.svc.cluster.local')).data.length > 0).toBe(resolves);
    expect((await server.ask('sandbox-1', 'cdn.example')).data.length > 0).toBe(resolves);
    expect(await rowsOf(server)).toEqual([
      [kind, 'sandbox-1', 'db.bank.svc.cluster.local.', 1, ['sandboxes']],
      [kind, 'sandbox-1', 'cdn.example.', 1, ['sandboxes']],
    ]);
    const count = (key) =>
      server.world.runtime.metric('neardns_filtered_queries_total', { filter: 'sandboxes', action, key });
    expect([await count('allow'), await count('seeNamespaces')]).toEqual([1, 1]);
    await server.restart();
    expect(await rowsOf(server)).toHaveLength(2);
  });

  test('is traced to its line, also after that has moved', async () => {
    const text =
      '{"mode": "Required", "filters": [\n{"name": "malware", "denyFiles": "bad.txt", "deny": [\n"a.example",\n"evil.example"]}]}';
    const server = await filtering(text, { files: { 'bad.txt': '# bad\n\nb.example\n' } });
    const placeOf = async (name) => {
      const { applier, daemon, clock } = server.world;
      const { verdicts } = await trace(
        applier.serving,
        daemon.reloader.plan,
        { server: '127.0.0.11:53', name, type: 1 },
        clock,
      );
      return verdicts[0].place.replace(server.lab.root, '');
    };
    expect([await placeOf('x.evil.example.'), await placeOf('b.example.')]).toEqual(['/config:4', '/bad.txt:3']);
    await server.edit(`\n\n${text}`);
    expect(await placeOf('x.evil.example.')).toBe('/config:6');
  });
});
