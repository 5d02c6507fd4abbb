import { copyFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { atOnce } from '../../src/base/slices.js';
import { listedDomains, MAX_LIST_BYTES } from '../../src/config/domain-list.js';
import { FileSnapshot } from '../../src/config/files.js';
import { SavedLists } from '../../src/daemon/saved-lists.js';
import { allowListOf } from '../../src/history/allow-list.js';
import { DomainSet } from '../../src/stages/filter/domain-set.js';
import { Labels } from '../../src/stages/filter/labels.js';
import { validate } from '../support/configs.js';
import { filtering, NODE } from '../support/filters.js';
import { fixture } from '../support/fixtures.js';
import { testRuntime } from '../support/runtime.js';
import { testLab } from '../support/servers.js';

const domainsOf = (text) =>
  [...listedDomains(new FileSnapshot('list', text))].filter(Boolean).map(([domain]) => domain.slice(0, -1));

describe('a list', () => {
  test.each([
    [
      'domains',
      '# title\n\n A.Example. \t\nb.example # why\nc.example#why\n; note\nzip',
      'a.example b.example c.example zip',
    ],
    ['wildcards', '*.a.example\n.b.example\n_dmarc.c.example', 'a.example b.example _dmarc.c.example'],
    ['international names', 'bücher.example', 'xn--bcher-kva.example'],
    ['two files joined', 'a.example\n\ufeffb.example\u00a0', 'a.example b.example'],
    ['only a comment', '# nothing yet', ''],
    [
      "a hosts file, with the machine's own names",
      '127.0.0.1 localhost localhost.localdomain\n127.0.0.1 local\nfe80::1%lo0 localhost\n0.0.0.0 0.0.0.0\n0.0.0.0\ta.example b.example\n:: c.example',
      'a.example b.example c.example',
    ],
  ])('of %s is read', (_, text, expected) => expect(domainsOf(text).join(' ')).toBe(expected));

  test.each([
    ['', /empty/],
    [' \n\n', /empty/],
    ['<!DOCTYPE html>', /web page/],
    ['404: Not Found', /not a domain/],
    ['||a.example^', /Adblock/],
    ['a.example##.banner', /not a domain/],
    ['https://a.example/x', /URL/],
    ['```', /fence/],
    ['192.0.2.1', /not a domain/],
    ['0.0.0.0', /not a domain/],
    ['a.example b.example', /not a domain/],
    ['a.example,b.example', /not a domain/],
    ['.', /not a domain/],
    ['*', /not a domain/],
    ['ads.*.example', /not a domain/],
    ['bücher.example/x', /not a domain/],
    [`${'a'.repeat(64)}.example`, /not a domain/],
    [`${'a.'.repeat(127)}b`, /not a domain/],
  ])('with the line %j is faulty', (text, cause) => expect(() => domainsOf(text)).toThrow(cause));

  test('finds each of many domains by its first line, with the names below it and no other', () => {
    const domains = Array.from({ length: 6000 }, (_, index) => [`d${index % 5000}.example.`, index + 1]);
    const set = atOnce(DomainSet.of([...domains, [`${'a.'.repeat(126)}b.`, 7000]]));
    const find = (name) => set.find(new Labels().readText(name));
    for (const [domain, line] of domains.slice(0, 5000))
      expect([find(domain), find(`x.y.${domain.toUpperCase()}`), find(`x${domain}`)]).toEqual([line, line, 0]);
    expect([find('example.'), find('.'), find(`${'a.'.repeat(126)}b.`)]).toEqual([0, 0, 7000]);
  });
});

describe.each(['agent', 'resolver'])('the %s', (role) => {
  const FILTERS = [{ name: 'malware', denyFiles: ['bad.txt'] }];
  const start = () => filtering(FILTERS, { role, files: { 'bad.txt': 'a.example\n' } });
  const outcomes = async (server) => [await server.outcome(NODE, 'a.example'), await server.outcome(NODE, 'b.example')];

  test('follows a list as it changes, and keeps its cache', async () => {
    const server = await start();
    await server.ask(NODE, 'kept.example');
    expect(await outcomes(server)).toEqual(['Blocked', 'NOERROR']);
    server.lab.file('bad.txt', 'b.example\n');
    await server.world.clock.advance(1000);
    await expect.poll(() => outcomes(server), { timeout: 30_000 }).toEqual(['NOERROR', 'Blocked']);
    await server.ask(NODE, 'kept.example');
    if (role === 'agent') expect(server.left().filter((name) => name === 'kept.example')).toHaveLength(1);
  });

  test.each([
    ['faulty', (lab) => lab.file('bad.txt', 'b.example\n<html>\n'), /bad\.txt:2: .*web page/],
    ['gone', (lab) => rmSync(join(lab.root, 'bad.txt')), /no such file/],
    ['too large', (lab) => lab.file('bad.txt', '#'.repeat(MAX_LIST_BYTES + 1)), /limit of 8 MiB/],
  ])('keeps the last good content of a list that is %s, through an edit and a restart', async (_, damage, cause) => {
    const server = await start();
    damage(server.lab);
    for (const step of [() => server.edit([...FILTERS, { name: 'more', deny: 'c.example' }]), () => server.restart()]) {
      await step();
      expect([...(await outcomes(server)), await server.outcome(NODE, 'c.example')]).toEqual([
        'Blocked',
        'NOERROR',
        'Blocked',
      ]);
      expect(server.status().listFaults).toEqual([expect.stringMatching(cause)]);
      expect(await server.world.runtime.metric('neardns_filter_list_faulty')).toBe(1);
    }
    server.lab.file('bad.txt', 'b.example\n');
    await server.reload();
    expect([await outcomes(server), server.status().listFaults]).toEqual([['NOERROR', 'Blocked'], []]);
    expect(await server.world.runtime.metric('neardns_filter_list_faulty')).toBe(0);
  });

  test.each([
    ['is cut short', '{"mode": "Required", "filters": ['],
    ['names a list that was never there', [{ name: 'malware', denyFiles: ['bda.txt'] }]],
  ])('lifts no filter for an edit that %s, also through a restart', async (_, edit) => {
    const server = await start();
    for (const step of [() => server.edit(edit), () => server.restart()]) {
      await step();
      expect(server.status().configuration.rejection).toBeDefined();
      expect(await outcomes(server)).toEqual(['Blocked', 'NOERROR']);
    }
  });
});

test('format 1 of the saved lists opens', async () => {
  const { root } = testLab();
  copyFileSync(fixture('saved/lists-v1.jsonl'), join(root, 'agent-lists.jsonl'));
  const restored = await new SavedLists({ stateDir: root, role: 'agent' }, testRuntime()).restore();
  expect(restored.map(({ path, text }) => [path, text])).toEqual([
    ['/etc/neardns/lists/bad.txt', '# bad\nevil.example\n0.0.0.0 ads.example\n'],
    ['/etc/neardns/lists/good.txt', 'packages.example\n'],
  ]);
});

describe('the key filters', () => {
  const read = (filters, mode = 'Required') => validate(JSON.stringify({ mode, filters }));

  test.each([
    [{ deny: ['a.example'] }, /"name" is missing/],
    [{ name: 'a"b', deny: ['a.example'] }, /is not a filter's name/],
    [{ name: 'x', namespaces: ['a'] }, /denies nothing/],
    [{ name: 'x', namespaces: [], allow: [] }, /namespaces: the list is empty/],
    [{ name: 'x', namespaces: null, allow: [] }, /namespaces: it has no value/],
    [{ name: 'x', namespace: ['a'], allow: [] }, /did you mean "namespaces"/],
    [{ name: 'x', namespaces: ['a" drop'], allow: [] }, /is not a namespace/],
    [{ name: 'x', deny: ['https://a.example'] }, /deny\[0\]: .* is not a domain/],
    [{ name: 'x', denyFiles: ['https://a.example/list'] }, /nothing is downloaded/],
    [{ name: 'x', deny: ['a.example'], action: 'Warn' }, /Enforce, Audit/],
    [['a', 'b'].map((deny) => ({ name: 'x', deny })), /"x" is given twice/],
  ])('refuses %j', async (filters, cause) => {
    expect((await read(filters)).errors).toEqual([expect.stringMatching(cause)]);
  });

  test('takes a network for its reverse names', async () => {
    const { config } = await read([{ name: 'x', allow: ['10.96.0.0/15'] }]);
    expect(config.filters[0].allow.written).toEqual([
      { domain: '96.10.in-addr.arpa.' },
      { domain: '97.10.in-addr.arpa.' },
    ]);
  });

  test('changes no hash while it is empty, and warns in a mode that serves nothing', async () => {
    expect((await read([])).config).toStrictEqual((await read(undefined)).config);
    expect((await read([{ name: 'x', deny: 'a' }], 'Disabled')).warnings).toEqual([
      expect.stringMatching(/applies no filter/),
    ]);
  });

  test.each([
    ['none', /--cni-cache/],
    ['/nonexistent', /cannot read \/nonexistent/],
  ])('is refused for an enforced namespace with the pod names %s', async (cniCache, cause) => {
    const filter = { name: 'x', namespaces: ['a'], allow: [] };
    const server = await filtering([{ ...filter, action: 'Audit' }], { flags: { cniCache } });
    expect(server.status().configuration.rejection).toBeUndefined();
    await server.edit([filter]);
    expect(server.status().configuration.rejection).toMatch(cause);
  });
});

test('an allow list has the names that have resolved, and none that would allow too much', () => {
  const sum = (name, rcode, addresses, type = 'A') => ({ name, count: 2, types: [type], rcodes: [rcode], addresses });
  const sums = [
    ...['b.example.', 'www.b.example.', 'a.example.', 'com.', '*.wide.example.'].map((name) =>
      sum(name, 'NOERROR', ['::1']),
    ),
    sum('_ldap._tcp.corp.example.', 'NOERROR', [], 'SRV'),
    sum('a.example.ec2.internal.', 'NXDOMAIN'),
    sum('a.example.corp.example.', 'NOERROR', []),
    sum('down.example.', 'SERVFAIL'),
    sum(undefined, 'NOERROR'),
  ];
  expect(allowListOf(sums)).toEqual({
    allow: ['_ldap._tcp.corp.example', 'a.example', 'b.example'],
    undecided: ['*.wide.example.', 'com.', 'down.example.'],
    unnamedQueries: 2,
  });
});
