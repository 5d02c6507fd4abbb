import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { describe, expect, test } from 'vitest';
import { Option } from '../../src/wire/protocol.js';
import { DEFAULT_COREFILES } from '../support/default-corefiles.js';
import { COREDNS, CORP, cluster, OTHER_POD, OUTSIDE, OWN, POD, STUB, stock, WEB } from '../support/following.js';
import { addresses, cname, soa } from '../support/replies.js';
import { testLab } from '../support/servers.js';

const CLUSTER_NAME = 'web.a.svc.cluster.local';
const hosts = (line) => `hosts /dev/null {\n${line}\nfallthrough\n}`;
const withRecords = (options) => stock().replace('pods insecure', options);
const withForward = (line) => stock().replace('forward . /etc/resolv.conf', line);
const embedded = { agentFlags: (records) => ({ records }) };

describe('CoreDNS answers', () => {
  test.each([
    ['a stub zone', stock('', CORP), 'db.corp.example'],
    ['a forward for one zone', stock('forward corp.example 10.0.0.2'), 'db.corp.example'],
    ['what a forward excepts', withForward('forward . /etc/resolv.conf {\nexcept corp.example\n}'), 'db.corp.example'],
    ['an exact rewrite', stock(`rewrite name shop.example ${CLUSTER_NAME}`), 'shop.example'],
    ['a suffix rewrite', stock('rewrite name suffix .k8s.example .svc.cluster.local'), 'web.a.k8s.example'],
    ['a suffix within a label', stock('rewrite name suffix op.example x.example'), 'shop.example'],
    ['a pattern', stock(`rewrite name regex ^shop-.* ${CLUSTER_NAME}`), 'shop-1.example'],
    [
      'a rewritten cluster name',
      stock(`rewrite name vault.bank.svc.cluster.local ${CLUSTER_NAME}`),
      'vault.bank.svc.cluster.local',
    ],
    ['a hosts entry', stock(hosts('10.1.0.5 registry.example')), 'registry.example'],
    ['a hosts entry in the cluster domain', stock(hosts('10.1.0.5 x.a.svc.cluster.local')), 'x.a.svc.cluster.local'],
    ['a wildcard in hosts', stock(hosts('10.1.0.5 *.apps.example')), 'x.apps.example'],
    ['a template', stock('template IN A apps.example {\nrcode NXDOMAIN\n}'), 'x.apps.example'],
    ['a template with an unknown option', stock('template IN A apps.example {\nexpr true\n}'), 'x.apps.example'],
    ['a zone file', stock('file /etc/coredns/lab.db lab.example'), 'db.lab.example'],
    ['k8s_external', stock('k8s_external edge.example'), 'web.a.edge.example'],
    ['reverse names under namespace_labels', withRecords('namespace_labels !hidden'), '2.1.96.10.in-addr.arpa'],
    ['an unknown plugin in a block of its own', stock('', 'odd.example {\nodd\n}'), 'x.odd.example'],
    [
      'the zones of a hosts file that we cannot see',
      stock('hosts /etc/coredns/private/hosts k8s.example'),
      'api.k8s.example',
    ],
    ['a block on another port', stock('', 'corp.example:5353 {\nforward . /etc/resolv.conf\n}'), 'db.corp.example'],
    [
      'a second cluster',
      stock('', 'west.internal {\nkubernetes {\nendpoint https://192.0.2.9\n}\n}'),
      'x.west.internal',
    ],
  ])('%s, and other names keep both shortcuts', async (_, Corefile, name) => {
    for (const options of [{}, embedded]) {
      const scene = await cluster({ Corefile }, options);
      expect([await scene.ask(name), await scene.ask('www.example'), await scene.ask(CLUSTER_NAME)]).toEqual([
        COREDNS,
        OUTSIDE,
        WEB,
      ]);
      expect([scene.wentToCluster('www.example'), scene.rejection()]).toEqual([false, undefined]);
    }
  });

  test.each([
    ['other upstreams', withForward('forward . 10.0.0.2')],
    ['a sidecar', withForward('forward . 127.0.0.1:5300')],
    ['a variable for its upstream', withForward('forward . {$UPSTREAM}')],
    ['force_tcp', withForward('forward . /etc/resolv.conf {\nforce_tcp\n}')],
    ['an unknown option', withForward('forward . /etc/resolv.conf {\nodd\n}')],
    ['only a forward for another zone', withForward('forward good.example /etc/resolv.conf')],
    ['no forward', withForward('')],
    ['no root block', stock().replace('.:53', 'cluster.local:53')],
  ])('every outside name, where the Corefile has %s', async (_, Corefile) => {
    const scene = await cluster({ Corefile });
    expect([await scene.ask('www.example'), await scene.ask(CLUSTER_NAME)]).toEqual([COREDNS, WEB]);
  });

  test.each([
    ['an unknown option', withRecords('odd')],
    ['a variable', withRecords('ttl {$TTL}')],
    ['credentials of its own', withRecords('endpoint https://192.0.2.9')],
  ])('every cluster name, where kubernetes has %s', async (_, Corefile) => {
    const scene = await cluster({ Corefile });
    expect([await scene.ask('www.example'), await scene.ask(CLUSTER_NAME)]).toEqual([OUTSIDE, COREDNS]);
  });

  test.each([
    ['there is no Corefile', {}],
    ['it is empty', { Corefile: '' }],
    ['it cannot be parsed', { Corefile: `${stock()}other.example {` }],
    ['it has an unknown plugin', { Corefile: stock('odd') }],
    ['a directive is a variable', { Corefile: stock('{$PLUGIN}') }],
    ['a rewrite has a variable', { Corefile: stock('rewrite name suffix .{$APPS} .a.svc.cluster.local answer auto') }],
    ['a zone is a variable', { Corefile: stock('', '{$CORP}:53 {\nforward . 10.0.0.2\n}') }],
    ['it imports from elsewhere', { Corefile: `${stock()}import /opt/zones/*.server` }],
    ['it imports from another volume', { Corefile: stock('import /etc/coredns/private/*.override') }],
    ['it imports a missing file', { Corefile: stock('import more.conf') }],
    ['an import has a variable', { Corefile: stock('import custom/{$TIER}*.override') }],
    ["it reads the /etc/hosts of CoreDNS's pod", { Corefile: stock('hosts {\nfallthrough\n}') }],
    ['its hosts file has a slip', { Corefile: stock('hosts /etc/coredns/h {\nfallthrough\n}'), h: '10.1.0.1 a+b\n' }],
    ['the root zone is on two ports', { Corefile: stock('', '.:5353 {\nwhoami\n}') }],
    ['the root zone has a view', { Corefile: `.:53 {\nview a {\nexpr true\n}\nwhoami\n}\n${stock()}` }],
    ['it has over 500 zones', { Corefile: stock('', '10.0.0.0/9 10.128.0.0/9 11.0.0.0/9 11.128.0.0/9 {\nwhoami\n}') }],
  ])('every name, where %s', async (_, files) => {
    for (const options of [{}, embedded]) {
      const scene = await cluster(files, options);
      expect([await scene.ask('www.example'), await scene.ask(CLUSTER_NAME)]).toEqual([COREDNS, COREDNS]);
      expect([scene.resolver.daemon.whyNotReady(), scene.rejection()]).toEqual([[], undefined]);
    }
  });

  test.each([
    ['/etc/resolv.conf', [COREDNS, WEB]],
    ['/', [COREDNS, COREDNS]],
    ['DIRECTORY/custom', [COREDNS, COREDNS]],
    ['DIRECTORY/unused/below', [OUTSIDE, WEB]],
  ])('what the private path %s may touch', async (path, answers) => {
    const scene = await cluster({ Corefile: stock('import custom/*.override') });
    for (const { settings } of [scene.agent, scene.resolver])
      settings.follow.privatePaths = [path.replace('DIRECTORY', join(scene.lab.root, 'coredns'))];
    await scene.edit({});
    expect([await scene.ask('www.example'), await scene.ask(CLUSTER_NAME)]).toEqual(answers);
  });

  test('every name once the Corefile is deleted, which raises an objection until it is back', async () => {
    const Corefile = stock(`acl {\nblock net ${OTHER_POD}\n}`);
    const scene = await cluster({ Corefile });
    rmSync(scene.clusterCorefile);
    for (let reloads = 0; reloads < 2; reloads++) await scene.edit({});
    expect([await scene.ask('www.example'), await scene.ask('www.example', 'A', { client: OTHER_POD })]).toEqual([
      COREDNS,
      'REFUSED',
    ]);
    expect(scene.agent.daemon.status().objections).toContainEqual(
      expect.stringMatching(/no such file; every name goes to CoreDNS/),
    );
    await scene.edit({ Corefile });
    expect([await scene.ask('www.example'), scene.agent.daemon.status().objections]).toEqual([OUTSIDE, []]);
  });

  test('nothing, on the word of an operator who gives "none"', async () => {
    const off = { clusterCorefile: 'none' };
    const scene = await cluster({ Corefile: stock('odd', CORP) }, { resolverFlags: off, agentFlags: () => off });
    expect([await scene.ask('db.corp.example'), await scene.ask(CLUSTER_NAME)]).toEqual([OUTSIDE, WEB]);
    expect((await scene.agent.ask('www.example')).ttls).toEqual([30]);
  });
});

describe('the shortcuts', () => {
  test.each(Object.entries(DEFAULT_COREFILES))("are both taken with %s's Corefile", async (_, Corefile) => {
    const scene = await cluster({ Corefile, NodeHosts: '10.1.0.1 node1\n' });
    expect([await scene.ask('www.example'), await scene.ask(CLUSTER_NAME)]).toEqual([OUTSIDE, WEB]);
    const { publications } = scene.resolver.applier.serving.plan.listeners[0];
    expect(publications.find(({ domain }) => domain === 'cluster.local.').policy.deniable).toBe(true);
    expect(scene.agent.daemon.status().objections).toEqual([]);
  });

  test.each([
    ['a hosts entry', hosts('10.1.0.5 x.b.svc.cluster.local')],
    ['a pattern', `rewrite name regex ^x ${CLUSTER_NAME}`],
  ])('deny no cluster name on the node that %s could define', async (_, line) => {
    const { resolver } = await cluster({ Corefile: stock(line) });
    expect(resolver.applier.serving.plan.listeners[0].publications.filter(({ policy }) => policy.deniable)).toEqual([]);
  });

  test.each([
    ['no ttl', withRecords(''), 5, 30],
    ['ttl 20', withRecords('ttl 20'), 20, 30],
    ['a low cap', withRecords('ttl 20').replace('cache 30', 'cache 10'), 10, 10],
    ['a high cap', withRecords('ttl 100').replace('cache 30', 'cache 200'), 100, 200],
    ['no cache', withRecords('ttl 20').replace('cache 30', ''), 20, 30],
  ])('keep the TTLs of a Corefile with %s', async (_, Corefile, inside, outside) => {
    for (const options of [{}, embedded]) {
      const { onBothPaths } = await cluster({ Corefile }, options);
      const ttlOf = (name) => onBothPaths(({ ttls }) => ttls[0], name);
      expect([await ttlOf(CLUSTER_NAME), await ttlOf('www.example')]).toEqual([inside, outside]);
    }
  });

  test.each([
    ['pods disabled', '10-244-0-2.a.pod.cluster.local', 'NXDOMAIN'],
    ['pods verified', '10-244-0-2.a.pod.cluster.local', POD],
    ['pods verified', '10-1-2-3.a.pod.cluster.local', 'NXDOMAIN'],
    ['namespaces a', 'vault.bank.svc.cluster.local', 'NXDOMAIN'],
    ['labels app=web', CLUSTER_NAME, 'NXDOMAIN'],
  ])('keep %s, so %s is %s', async (option, name, answer) => {
    for (const options of [{}, embedded])
      expect(await (await cluster({ Corefile: withRecords(option) }, options)).ask(name)).toBe(answer);
  });

  test("give an ExternalName the TTL of its target, as CoreDNS's cache does", async () => {
    const scene = await cluster({ Corefile: stock('', 'own.example {\nforward . /etc/resolv.conf\ncache 2\n}') });
    expect(await scene.onBothPaths(({ ttls }) => ttls, 'db.a.svc.cluster.local')).toEqual([2, 2]);
  });

  test("give way to the operator's own values", async () => {
    const zones = { '.': { forwardDestination: 'VnetDNS', cacheDurationInSeconds: 200 } };
    const scene = await cluster(
      { Corefile: withRecords('pods disabled') },
      { zones, resolverFlags: { pods: 'insecure', ttl: 12 } },
    );
    expect([(await scene.agent.ask('www.example')).ttls, (await scene.agent.ask(CLUSTER_NAME)).ttls]).toEqual([
      [200],
      [12],
    ]);
    expect(await scene.ask('10-1-2-3.a.pod.cluster.local')).toBe('10.1.2.3');
  });

  test.each([
    ['no loadbalance', stock(), undefined, 1],
    ['loadbalance', stock('loadbalance'), undefined, 3],
    ['keepOrder', stock('loadbalance'), true, 1],
    ['keepOrder turned off', stock(), false, 3],
  ])('with %s, rotate addresses or keep their order', async (_, Corefile, keepOrder, count) => {
    const { agent } = await cluster({ Corefile }, { zones: { '.': { forwardDestination: 'VnetDNS', keepOrder } } });
    agent.upstreams['10.0.0.1'] = () => ({ answers: addresses('www.example', 3) });
    const firsts = new Set();
    for (let round = 0; round < 6; round++) firsts.add((await agent.ask('www.example')).data[0]);
    expect(firsts.size).toBe(count);
  });

  test('pass an alias into the cluster on as it came, as CoreDNS does', async () => {
    const scene = await cluster({ Corefile: stock() });
    for (const world of [scene.agent, scene.resolver])
      world.upstreams['10.0.0.1'] = () => ({
        rcode: 'NXDOMAIN',
        answers: [cname('www.example', CLUSTER_NAME)],
        authorities: [soa()],
      });
    expect(await scene.ask('www.example')).toBe(`${CLUSTER_NAME}.`);
  });

  test("follow k3s's imports and its nodes' hosts as they change", async () => {
    const scene = await cluster({ Corefile: DEFAULT_COREFILES.k3s, NodeHosts: '10.1.0.1 node1\n' });
    const answers = async () => [
      await scene.ask('node1'),
      await scene.ask('node2'),
      await scene.ask('db.corp.example'),
    ];
    expect(await answers()).toEqual([COREDNS, OUTSIDE, OUTSIDE]);
    await scene.edit({ NodeHosts: '10.1.0.2 node2\n', 'custom/corp.server': CORP });
    expect(await answers()).toEqual([OUTSIDE, COREDNS, COREDNS]);
    rmSync(join(scene.lab.root, 'coredns/custom/corp.server'));
    await scene.edit({});
    expect(await scene.ask('db.corp.example')).toBe(OUTSIDE);
  });

  test("keep the agent's cache through an edit of other names", async () => {
    const scene = await cluster({ Corefile: stock() });
    await scene.ask('www.example');
    await scene.edit({ Corefile: stock('', CORP) });
    await scene.ask('www.example');
    expect(scene.agent.asked.filter(({ name }) => name === 'www.example')).toHaveLength(1);
  });

  test('are shown by status, with the line that prevents one', async () => {
    const scene = await cluster({ Corefile: stock('k8s_gateway gw.example', CORP) });
    const rows = ({ daemon }) =>
      daemon.status().routes.map(({ zones, to, from }) => `${zones} to ${to}: ${from.replace(/^\S*\//, '')}`);
    const expected = (to) => [
      "cluster.local.,in-addr.arpa.,ip6.arpa. to the cluster's records: Corefile:6",
      ". to the node's upstreams: Corefile:11",
      `gw.example. to ${to}: Corefile:5: k8s_gateway: CoreDNS runs it`,
      `corp.example. to ${to}: Corefile:16: forward: it names servers of its own`,
    ];
    expect([rows(scene.agent), rows(scene.resolver)]).toEqual([expected('cluster DNS'), expected('kube-dns')]);
  });
});

describe('lines that depend on who asks', () => {
  const fromBoth = async (scene, name) => [
    await scene.ask(name, 'A', { client: POD }),
    await scene.ask(name, 'A', { client: OTHER_POD }),
  ];

  test('an acl refuses its zones', async () => {
    const scene = await cluster({ Corefile: stock('acl secret.example vault.bank.svc.cluster.local {\nblock\n}') });
    const names = ['a.secret.example', 'vault.bank.svc.cluster.local', 'www.example'];
    for (const [index, name] of names.entries())
      expect(await scene.ask(name)).toBe(['REFUSED', 'REFUSED', OUTSIDE][index]);
  });

  test('an acl for every client is left to CoreDNS where an unseen block may take its names', async () => {
    const scene = await cluster({ Corefile: stock('acl secret.example {\nblock\n}', 'import /opt/*.server') });
    expect(await scene.ask('a.secret.example')).toBe(COREDNS);
  });

  test.each([`block net ${OTHER_POD}`, `allow net ${POD}\nblock`, `block net ${OTHER_POD} 192.168.0.0/16`])(
    "an acl with %j judges the pod's address, and not the node's",
    async (policies) => {
      const scene = await cluster({ Corefile: stock(`acl {\n${policies}\n}`) });
      expect([await fromBoth(scene, CLUSTER_NAME), await fromBoth(scene, 'www.example')]).toEqual([
        [WEB, 'REFUSED'],
        [OUTSIDE, 'REFUSED'],
      ]);
      const asAgent = { client: OTHER_POD, options: [{ code: Option.STAMPS, data: Buffer.alloc(0) }] };
      expect((await scene.resolver.ask(CLUSTER_NAME, 'A', asAgent)).rcode).toBe('REFUSED');
      expect(scene.agent.daemon.status().objections).toEqual([]);
    },
  );

  test("log shows the pod's address on the node, for the names of its block", async () => {
    const { agent } = await cluster({ Corefile: stock('log', CORP) });
    for (const name of ['www.example', CLUSTER_NAME, 'db.corp.example']) await agent.ask(name);
    const logged = agent.runtime.logged
      .split('\n')
      .flatMap((line) => /(\S+):40000 - \d+ "A IN (\S+)/.exec(line)?.slice(1).join(' ') ?? []);
    expect(logged).toEqual([`${POD} www.example.`, `${POD} ${CLUSTER_NAME}.`]);
  });

  test.each([
    ['view', `corp.example {\nview a {\nexpr incidr(client_ip(), '10.0.0.0/8')\n}\nwhoami\n}\n${stock()}`],
    ['autopath', stock('autopath @kubernetes')],
    ['rewrite', stock('rewrite edns0 subnet set 24 56')],
    ['template', stock('template IN A me.example {\nanswer "{{ .Name }} 5 IN A {{ .Remote }}"\n}')],
    ['dnstap', stock('dnstap /tmp/tap.sock')],
    ['acl', stock('acl {\nblock net {$BARRED}\n}')],
    ['acl', stock(`acl {\nblock net ${OTHER_POD}\n}\n${hosts('10.1.0.5 registry.example')}`)],
  ])(
    '%s cannot run on the node, so an edit that adds it raises an objection unless it is accepted',
    async (directive, Corefile) => {
      const scene = await cluster({ Corefile: stock() });
      await scene.edit({ Corefile });
      const { daemon, settings } = scene.agent;
      expect(daemon.status().objections).toEqual([
        expect.stringMatching(`Corefile:\\d+: ${directive}: .*--cluster-corefile-accept ${directive}$`),
      ]);
      expect([daemon.whyNotReady(), daemon.status().configuration.rejection]).toEqual([[], undefined]);
      settings.follow.accepted = [directive];
      await scene.edit({});
      expect(daemon.status().objections).toEqual([]);
    },
  );
});

describe('where CoreDNS is retired', () => {
  const LAB_ZONE = '@ 60 SOA ns hostmaster 1 2 3 4 5\ndb A 10.1.0.7\n';
  const retired = (files) => cluster(files, { resolverFlags: { kubeDns: [] } });

  test.each([
    ['a stub zone', stock('', CORP), 'db.corp.example', STUB],
    ['a rewrite', stock(`rewrite name shop.example ${CLUSTER_NAME}`), 'shop.example', WEB],
    ['a hosts entry', stock(hosts('10.1.0.5 registry.example')), 'registry.example', '10.1.0.5'],
    ['a zone file under root', stock('file lab.db lab.example\nroot /etc/coredns'), 'db.lab.example', '10.1.0.7'],
    ['k8s_external', stock('k8s_external edge.example'), 'web.a.edge.example', '192.0.2.80'],
    ['an acl', stock('acl secret.example {\nblock\n}'), 'secret.example', 'REFUSED'],
    ['no forward for other names', withForward('forward good.example /etc/resolv.conf'), 'www.example', 'SERVFAIL'],
  ])('the resolver runs %s', async (_, Corefile, name, answer) => {
    const scene = await retired({ Corefile, 'lab.db': LAB_ZONE });
    expect([await scene.ask(name), await scene.ask(CLUSTER_NAME), scene.rejection()]).toEqual([answer, WEB, undefined]);
  });

  test.each([
    ['k8s_gateway gw.example', 'k8s_gateway: a plugin from outside'],
    ['rewrite name suffix .{$APPS} .a.svc.cluster.local', 'rewrite: it holds a variable'],
    ['hosts /etc/coredns/private/hosts', 'hosts: we cannot see'],
    ['import /etc/coredns/private/*', 'which we cannot see'],
  ])('"%s" is reported, and the rest is run', async (line, fault) => {
    const scene = await retired({ Corefile: stock(line, CORP) });
    expect([await scene.ask('db.corp.example'), scene.rejection()]).toEqual([STUB, expect.stringContaining(fault)]);
    expect(await scene.ask(CLUSTER_NAME)).toBe(WEB);
  });

  test.each([
    ['is broken', (scene) => scene.edit({ Corefile: `${stock()}other.example {` }), 'never closed'],
    ['is deleted', (scene) => scene.edit(rmSync(scene.clusterCorefile) ?? {}), 'no such file'],
    ['has a bad zone file', (scene) => scene.edit({ 'lab.db': LAB_ZONE.replace('0.7', '0.777') }), '0.777'],
    ['has a bad CA file', (scene) => scene.edit({ 'ca.pem': 'not a certificate' }), 'ca.pem'],
  ])('the last good Corefile serves if the new one %s, also after a restart', async (_, spoil, fault) => {
    const blocks = 'corp.example {\nforward . tls://10.0.0.2 {\ntls /etc/coredns/ca.pem\n}\n}';
    const Corefile = stock('file /etc/coredns/lab.db lab.example', blocks);
    const scene = await retired({ Corefile, 'lab.db': LAB_ZONE, 'ca.pem': rootCertificates[0] });
    await spoil(scene);
    await scene.startResolver();
    expect([await scene.ask('db.corp.example'), await scene.ask('db.lab.example')]).toEqual([STUB, '10.1.0.7']);
    expect(scene.rejection()).toContain(fault);
  });

  test('a Corefile that cannot be applied leaves the built-in zones serving', async () => {
    const scene = await retired({
      Corefile: stock('forward tls.example tls://10.0.0.2 {\ntls /etc/coredns/Corefile\n}'),
    });
    expect([await scene.ask(CLUSTER_NAME), scene.resolver.daemon.whyNotReady(), scene.rejection()]).toEqual([
      WEB,
      [],
      expect.any(String),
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
      'db.corp.example': COREDNS,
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
    ]).toEqual([OWN, COREDNS, OUTSIDE]);
  });

  test("with servers of its own for the root zone, wins over the Corefile's upstreams but not over its stub zones", async () => {
    const Corefile = stock('', CORP).replace('/etc/resolv.conf', '10.0.0.3');
    const scene = await cluster({ Corefile }, { zones: { '.': { forwardTo: '10.0.0.4' } } });
    expect([await scene.ask('www.example'), await scene.ask('db.corp.example')]).toEqual([OWN, COREDNS]);
  });

  test("when refused, does not cost a new resolver the Corefile's zones", async () => {
    const scene = await cluster(
      { Corefile: stock('', CORP) },
      { resolverFlags: { agentConfig: testLab().file('bad.json', '{"mode": 1}') } },
    );
    expect([await scene.ask('db.corp.example'), scene.rejection()]).toEqual([
      COREDNS,
      expect.stringContaining('bad.json:1'),
    ]);
  });
});
