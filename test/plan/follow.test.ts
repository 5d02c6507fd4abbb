import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { describe, expect, onTestFinished, test } from 'vitest';
import { externalName, list, service } from '../../scripts/lab/objects.js';
import { builtInAgentFile } from '../../src/config/defaults.js';
import { readFixture } from '../support/fixtures.js';
import { a, always, cname } from '../support/replies.js';
import { startDaemon } from '../support/running.js';
import { testLab } from '../support/servers.js';
import { at } from '../support/world.js';

const [OUTSIDE, STUB, KUBE_DNS, OWN] = ['192.0.2.1', '192.0.2.2', '192.0.2.3', '192.0.2.4'];
const WEB = '10.96.1.1';
const RECORDS = list([
  service('a/web', { clusterIP: WEB, externalIPs: ['192.0.2.80'] }),
  externalName('a/db', 'db.own.example'),
]);
const stock = (extra = '', blocks = '') => `.:53 {
errors
health
ready
${extra}
kubernetes cluster.local in-addr.arpa ip6.arpa {
pods insecure
fallthrough in-addr.arpa ip6.arpa
}
prometheus :9153
forward . /etc/resolv.conf
cache 30
loop
}
${blocks}`;
const LAB_ZONE = '@ 60 SOA ns hostmaster 1 2 3 4 5\ndb A 10.1.0.7\n';
const CORP = 'corp.example:53 {\nforward . 10.0.0.2\n}\n';
const hosts = (line) => `hosts /dev/null {\n${line}\nfallthrough\n}`;

function agentFile(zones = {}) {
  const file = builtInAgentFile('cluster.local.');
  return { ...file, kubeDNSOverrides: { ...file.kubeDNSOverrides, ...zones } };
}

/** An agent in front of a resolver, both following the same files. A pod that has failed open asks the resolver. */
async function cluster(files, { zones, resolverFlags, agentFlags } = {}) {
  const lab = testLab();
  const write = (changed) => {
    for (const [name, text] of Object.entries(changed))
      lab.file(`coredns/${name}`, text.replaceAll('/etc/coredns', join(lab.root, 'coredns')));
  };
  write(files);
  const config = lab.file('localdnsconfig.json', agentFile(zones));
  const records = lab.file('records.json', RECORDS);
  const clusterCorefile = join(lab.root, 'coredns/Corefile');
  const prepare = (world) =>
    Object.assign(world.upstreams, {
      '10.0.0.1': always(OUTSIDE),
      '10.0.0.2': always(STUB),
      '10.0.0.3': always(KUBE_DNS),
      '10.0.0.4': always(OWN),
    });
  const resolverState = lab.directory();
  const flags = {
    config: undefined,
    clusterCorefile,
    agentConfig: config,
    kubeDns: at('10.0.0.3'),
    records,
    ...resolverFlags,
  };
  const scene = { lab, config };
  scene.startResolver = async () => {
    await scene.resolver?.stop();
    scene.resolver = await startDaemon(resolverState, { role: 'resolver', flags: { ...flags, lameduck: 0 }, prepare });
  };
  await scene.startResolver();
  const agent = await startDaemon(lab.directory(), {
    flags: { config, clusterCorefile, ...agentFlags?.(records) },
    prepare,
  });
  agent.upstreams['10.96.0.10'] = (query, _, bytes) => {
    const [{ name, type }] = query.questions;
    const reply = async () => {
      const call = scene.resolver.sendBytes(Buffer.from(bytes), { tcp: true });
      for (let waited = 0; !call.bytes && waited < 10; waited++) await scene.resolver.clock.advance(10);
      return call.bytes;
    };
    return name === '.' || type === 'HINFO' ? { rcode: 'REFUSED' } : { raw: reply() };
  };
  onTestFinished(() => Promise.all([agent.stop(), scene.resolver.stop()]));
  const lastOf = async (world, ...question) => (await world.ask(...question)).data.at(-1);
  return Object.assign(scene, {
    agent,
    /** The answer through the agent, which must also be the answer without it. */
    async ask(...question) {
      const [served, failedOpen] = [await lastOf(agent, ...question), await lastOf(scene.resolver, ...question)];
      expect(served, question[0]).toBe(failedOpen);
      return served;
    },
    wentToCluster: (name) => agent.asked.some((query) => query.name === name && query.address === '10.96.0.10'),
    async edit(changed) {
      write(changed);
      for (const world of [scene.resolver, agent]) await world.daemon.reload();
    },
    rejection: () => scene.resolver.daemon.status().configuration.rejection,
  });
}

describe("the cluster's Corefile", () => {
  test.each([
    ['a stub zone', stock('', CORP), 'db.corp.example', STUB],
    ['a forward for one zone', stock('forward corp.example 10.0.0.2'), 'db.corp.example', STUB],
    ['an exact rewrite', stock('rewrite name shop.example web.a.svc.cluster.local'), 'shop.example', WEB],
    [
      'a suffix rewrite',
      stock('rewrite name suffix .k8s.example .svc.cluster.local answer auto'),
      'web.a.k8s.example',
      WEB,
    ],
    [
      'a rewrite with no suffix',
      stock('rewrite name regex ^shop-.* web.a.svc.cluster.local answer auto'),
      'shop-1.example',
      WEB,
    ],
    [
      'a rewrite within the cluster',
      stock('rewrite name old.b.svc.cluster.local web.a.svc.cluster.local'),
      'old.b.svc.cluster.local',
      WEB,
    ],
    ['a hosts entry', stock(hosts('10.1.0.5 registry.example')), 'registry.example', '10.1.0.5'],
    [
      'a template',
      stock('template IN A apps.example {\nanswer "{{ .Name }} 60 IN A 10.1.0.6"\n}'),
      'x.apps.example',
      '10.1.0.6',
    ],
    ['a zone file', stock('file /etc/coredns/lab.db lab.example'), 'db.lab.example', '10.1.0.7'],
    ['a zone file under root', stock('file lab.db lab.example\nroot /etc/coredns'), 'db.lab.example', '10.1.0.7'],
    ["a zone file that only CoreDNS's pod has", stock('file lab.db lab.example'), 'db.lab.example', KUBE_DNS],
    ['k8s_external', stock('k8s_external edge.example'), 'web.a.edge.example', '192.0.2.80'],
    ['local', stock('local'), 'localhost.example', '127.0.0.1'],
    ['a rewritten rcode', stock('rewrite rcode x.example NXDOMAIN NOERROR'), 'x.example', OUTSIDE],
    ['a plugin that we lack, in its own block', stock('', 'etcd.example {\netcd\n}'), 'x.etcd.example', KUBE_DNS],
    ['a plugin that we lack, with its zones', stock('k8s_gateway gw.example'), 'x.gw.example', KUBE_DNS],
    ["a file that only CoreDNS's pod has", stock('hosts /rootfs/etc/hosts k8s.example'), 'api.k8s.example', KUBE_DNS],
    [
      'another port of CoreDNS',
      stock('forward lan.example 127.0.0.1:5301', '.:5301 {\nwhoami\n}'),
      'x.lan.example',
      KUBE_DNS,
    ],
    [
      'a second cluster',
      stock('', 'west.internal {\nkubernetes {\nendpoint https://192.0.2.9\n}\n}'),
      'x.west.internal',
      KUBE_DNS,
    ],
  ])('keeps %s, and other outside names stay off cluster DNS', async (_, Corefile, name, address) => {
    const scene = await cluster({ Corefile, 'lab.db': LAB_ZONE });
    expect([await scene.ask(name), await scene.ask('www.example'), await scene.ask('web.a.svc.cluster.local')]).toEqual(
      [address, OUTSIDE, WEB],
    );
    expect([scene.wentToCluster('www.example'), scene.rejection()]).toEqual([false, undefined]);
    expect(scene.wentToCluster(name)).toBe(true);
  });

  test.each([
    ['other upstreams', stock().replace('/etc/resolv.conf', '10.0.0.2'), STUB],
    ['an unknown plugin', stock('blocklist /etc/coredns/list'), KUBE_DNS],
    ['an import that we cannot see', `${stock()}import /opt/zones/*.server`, KUBE_DNS],
  ])('with %s in the root block, decides every outside name', async (_, Corefile, address) => {
    const scene = await cluster({ Corefile });
    expect([await scene.ask('www.example'), await scene.ask('web.a.svc.cluster.local')]).toEqual([address, WEB]);
  });

  test.each([
    ['dns64', 'dns64 {\nallow_ipv4\n}', ['www.example', 'AAAA'], '64:ff9b::c000:201'],
    ['a rewritten alias', 'rewrite cname old.example web.a.svc.cluster.local', ['alias.example'], WEB],
  ])('with %s, changes outside answers on every path', async (_, line, question, address) => {
    const scene = await cluster({ Corefile: stock(line) });
    for (const world of [scene.agent, scene.resolver])
      world.upstreams['10.0.0.1'] = (query) =>
        query.questions[0].name === 'alias.example'
          ? { answers: [cname('alias.example', 'old.example'), a('old.example', OUTSIDE)] }
          : always(OUTSIDE)(query);
    expect(await scene.ask(...question)).toBe(address);
  });

  test.each([
    ['goes to kube-dns', at('10.0.0.3'), KUBE_DNS],
    ['keeps its last good records where there is no kube-dns', [], '10.1.0.8'],
  ])('has a zone file followed, whose zone after a bad edit %s', async (_, kubeDns, address) => {
    const Corefile = stock('', 'lab.example {\nfile /etc/coredns/lab.db\n}');
    const scene = await cluster({ Corefile, 'lab.db': LAB_ZONE }, { resolverFlags: { kubeDns } });
    expect(await scene.ask('db.lab.example')).toBe('10.1.0.7');
    await scene.edit({ 'lab.db': LAB_ZONE.replace('0.7', '0.8') });
    expect(await scene.ask('db.lab.example')).toBe('10.1.0.8');
    await scene.edit({ 'lab.db': LAB_ZONE.replace('0.7', '0.777') });
    await scene.startResolver();
    expect(await scene.ask('db.lab.example')).toBe(address);
  });

  test("has its CA file kept, so a bad edit of that file cannot stop the zone's forward", async () => {
    const Corefile = stock('', 'corp.example {\nforward . tls://10.0.0.2 {\ntls /etc/coredns/ca.pem\n}\n}');
    const scene = await cluster({ Corefile, 'ca.pem': rootCertificates[0] });
    expect(await scene.ask('db.corp.example')).toBe(STUB);
    await scene.edit({ 'ca.pem': 'not a certificate' });
    await scene.startResolver();
    expect(scene.rejection()).toContain('ca.pem');
    expect(await scene.ask('new.corp.example')).toBe(STUB);
  });

  test('as kubeadm ships it, adds no route to the agent', async () => {
    const scene = await cluster({ Corefile: stock() });
    expect(scene.agent.daemon.status().routes).toEqual([]);
  });

  test("as k3s ships it, is followed into its imports and its nodes' hosts, as they change", async () => {
    const scene = await cluster({
      Corefile: readFixture('corefiles/k3s-custom.Corefile').replace('grove.internal', 'cluster.local'),
      NodeHosts: '10.1.0.1 node1\n',
    });
    expect([await scene.ask('node1'), await scene.ask('db.corp.example')]).toEqual(['10.1.0.1', OUTSIDE]);
    expect(await scene.ask('1.0.1.10.in-addr.arpa', 'PTR')).toBe('node1.');
    await scene.edit({
      NodeHosts: '10.1.0.2 node1\n',
      'custom/corp.server': CORP,
      'custom/shop.override': 'rewrite name shop.example web.a.svc.cluster.local',
    });
    expect([await scene.ask('node1'), await scene.ask('db.corp.example'), await scene.ask('shop.example')]).toEqual([
      '10.1.0.2',
      STUB,
      WEB,
    ]);
    rmSync(join(scene.lab.root, 'coredns/custom/corp.server'));
    await scene.edit({});
    expect(await scene.ask('db.corp.example')).toBe(OUTSIDE);
  });

  test("an edit keeps the agent's cache of other names", async () => {
    const scene = await cluster({ Corefile: stock() });
    await scene.ask('www.example');
    await scene.edit({ Corefile: stock('', CORP) });
    await scene.ask('www.example');
    expect(scene.agent.asked.filter(({ name }) => name === 'www.example')).toHaveLength(1);
  });

  test('is shown by status as the origin of its routes', async () => {
    const scene = await cluster({ Corefile: stock('k8s_gateway gw.example', CORP) });
    const from = expect.stringMatching(/coredns\/Corefile$/);
    expect(scene.agent.daemon.status().routes).toEqual([
      { zones: ['corp.example.', 'gw.example.'], names: [], to: 'cluster DNS', from },
    ]);
    expect(scene.resolver.daemon.status().routes).toContainEqual({
      zones: ['gw.example.'],
      names: [],
      to: 'kube-dns',
      from: expect.stringMatching(/Corefile:5: k8s_gateway: a plugin from outside/),
    });
  });

  test('is not followed when that is switched off', async () => {
    const off = { clusterCorefile: 'none' };
    const scene = await cluster({ Corefile: stock('', CORP) }, { resolverFlags: off, agentFlags: () => off });
    expect(await scene.ask('db.corp.example')).toBe(OUTSIDE);
  });

  test('is followed by the embedded engine, inside the cluster domain too', async () => {
    const Corefile = stock('rewrite name old.a.svc.cluster.local web.a.svc.cluster.local', CORP);
    const scene = await cluster({ Corefile }, { agentFlags: (records) => ({ records }) });
    for (const name of ['old.a.svc.cluster.local', 'web.a.svc.cluster.local']) expect(await scene.ask(name)).toBe(WEB);
    expect([await scene.ask('db.corp.example'), scene.wentToCluster('web.a.svc.cluster.local')]).toEqual([STUB, false]);
  });
});

describe('a Corefile that cannot be run', () => {
  const BROKEN = `${stock('', CORP)}other.example {`;

  test('leaves the last good one serving, also through a restart', async () => {
    const scene = await cluster({ Corefile: stock('', CORP) });
    await scene.edit({ Corefile: BROKEN });
    expect([await scene.ask('one.corp.example'), scene.rejection()]).toEqual([
      STUB,
      expect.stringContaining('never closed'),
    ]);
    await scene.startResolver();
    expect([await scene.ask('two.corp.example'), await scene.ask('www.example')]).toEqual([STUB, OUTSIDE]);
  });

  test.each([
    ['cannot be read', BROKEN],
    ['cannot be applied', stock('forward tls.example tls://10.0.0.2 {\ntls /etc/coredns/Corefile\n}', CORP)],
  ])('sends outside names to kube-dns if it %s and there is no good one, until it is mended', async (_, Corefile) => {
    const scene = await cluster({ Corefile });
    expect([await scene.ask('one.corp.example'), await scene.ask('web.a.svc.cluster.local')]).toEqual([KUBE_DNS, WEB]);
    expect([scene.resolver.daemon.whyNotReady(), scene.rejection()]).toEqual([[], expect.any(String)]);
    await scene.edit({ Corefile: stock('', CORP) });
    expect([await scene.ask('two.corp.example'), scene.rejection()]).toEqual([STUB, undefined]);
  });

  test('is run as far as it can be where there is no kube-dns, and the rest is reported', async () => {
    const scene = await cluster(
      { Corefile: stock('k8s_gateway gw.example', CORP) },
      { resolverFlags: { kubeDns: [] } },
    );
    expect([await scene.ask('db.corp.example'), scene.rejection()]).toEqual([
      STUB,
      expect.stringMatching(/gw.example. need CoreDNS/),
    ]);
  });
});

describe("the agent's file", () => {
  test('gives the same zones and hosts with and without the agent, and behind an ExternalName', async () => {
    const zones = {
      'own.example': { forwardTo: '10.0.0.4', hosts: { 'pinned.own.example': '10.1.0.7' } },
      '.': {
        forwardDestination: 'VnetDNS',
        hosts: { 'registry.example': '10.1.0.8', 'pinned.corp.example': '10.1.0.9' },
      },
    };
    const scene = await cluster({ Corefile: stock('', CORP) }, { zones });
    const expected = {
      'x.own.example': OWN,
      'pinned.own.example': '10.1.0.7',
      'registry.example': '10.1.0.8',
      'pinned.corp.example': '10.1.0.9',
      'db.a.svc.cluster.local': OWN,
      'db.corp.example': STUB,
    };
    for (const [name, address] of Object.entries(expected)) expect(await scene.ask(name), name).toBe(address);
  });

  test('wins over the Corefile, except in a zone that it sends to cluster DNS', async () => {
    const zones = {
      example: { forwardTo: '10.0.0.4' },
      'a.corp.example': { forwardDestination: 'ClusterCoreDNS' },
      'direct.test': { forwardDestination: 'VnetDNS' },
    };
    const scene = await cluster({ Corefile: stock('', `${CORP}direct.test {\nforward . 10.0.0.2\n}`) }, { zones });
    expect([
      await scene.ask('db.corp.example'),
      await scene.ask('x.a.corp.example'),
      await scene.ask('x.direct.test'),
    ]).toEqual([OWN, STUB, OUTSIDE]);
  });

  test("with servers of its own for the root zone, wins over the Corefile's upstreams but not over its stub zones", async () => {
    const Corefile = stock('', CORP).replace('/etc/resolv.conf', '10.0.0.3');
    const scene = await cluster({ Corefile }, { zones: { '.': { forwardTo: '10.0.0.4' } } });
    expect([await scene.ask('www.example'), await scene.ask('db.corp.example')]).toEqual([OWN, STUB]);
  });

  test("when refused, does not cost a new resolver the Corefile's zones", async () => {
    const scene = await cluster(
      { Corefile: stock('', CORP) },
      { resolverFlags: { agentConfig: testLab().file('bad.json', '{"mode": 1}') } },
    );
    expect([await scene.ask('db.corp.example'), scene.rejection()]).toEqual([
      STUB,
      expect.stringContaining('bad.json:1'),
    ]);
  });
});
