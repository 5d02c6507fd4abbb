import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { until } from '../../scripts/lab/lab.js';
import { ADDRESS, buildNode, startNsd } from '../../scripts/lab/netns.js';
import { breakAndMend, untimedReport } from '../support/doctor.js';
import { CLUSTER_FILE, OUTSIDE_ZONE } from '../support/fixtures.js';
import { paste } from '../support/paste.js';
import { sharedLab } from '../support/servers.js';

// Each test breaks the very thing that one of a node's ok lines claims, and then does what the fix says.

const lab = sharedLab();
const stateDir = lab.directory();
const FLAGS = ['--cluster-dns', ADDRESS.clusterDns];
const NAMESERVER = `nameserver ${ADDRESS.outside}\n`;
let net = {};
let resolver = {};
beforeAll(async () => {
  net = await buildNode(lab);
  net.node.setResolvConf(NAMESERVER);
  const wildcards = '*.home.example. 60 IN A 192.0.2.80\n*.mail.example. 60 IN MX 10 mail.example.com.\n';
  await startNsd(net.outside, OUTSIDE_ZONE + wildcards, [ADDRESS.outside]);
  resolver = await net.cluster.serve(['resolver', '--records', CLUSTER_FILE]);
});

async function doctor(...flags) {
  const command = ['doctor', ...flags, '--state-dir', stateDir, '--json'];
  return untimedReport(await net.node.neardns(command, { env: { HOME: lab.root, NEARDNS_CLUSTER_DNS: FLAGS[1] } }));
}
const codes = async (...flags) => (await doctor(...flags)).findings.map(({ code }) => code);
const finds = (code) => until(code, async () => (await codes()).includes(code));
const findsNothing = () => until('no finding', async () => (await codes()).length === 0);

const rule = (place, chain) => ({
  damage: () => net[place].nft(`table inet planted { chain c { type filter hook ${chain}; }; }`),
  mend: () => net[place].nft('delete table inet planted'),
});

describe('before installation', () => {
  test('an upstream without TCP', () =>
    breakAndMend('upstream', doctor, {
      code: 'upstream-failing',
      ...rule('outside', 'input priority 0; tcp dport 53 reject'),
    }));

  test('cluster DNS without TCP', () =>
    breakAndMend('clusterName', doctor, {
      code: 'cluster-dns-failing',
      ...rule('cluster', 'input priority 0; tcp dport 53 reject'),
    }));

  test('another cluster domain', async () => {
    expect(await codes('--cluster-domain', 'other.local')).toContain('cluster-domain');
    expect(await codes('--cluster-domain', 'cluster.local')).toEqual([]);
  });

  test('no name server', async () => {
    const empty = ['--resolv-conf', lab.file('empty.conf', 'options ndots:1\n')];
    expect([await codes(...empty), await codes(...empty, '--upstream', ADDRESS.outside)]).toEqual([
      ['no-upstream'],
      [],
    ]);
  });

  test.each(['home.example', 'mail.example'])('a wildcard in the search domain %s', (domain) =>
    breakAndMend('searchDomains', doctor, {
      code: 'search-wildcard',
      damage: () => net.node.setResolvConf(`search example.com ${domain}\n${NAMESERVER}`),
      mend: () => net.node.setResolvConf(`search example.com\n${NAMESERVER}`),
    }),
  );

  test('a program on port 53', () => {
    const script = "require('dgram').createSocket('udp4').bind(53, () => console.log('bound'))";
    const started = [];
    return breakAndMend('ports', doctor, {
      code: 'port-clash',
      damage: async () => started.push(await net.node.start([process.execPath, '-e', script]).waitFor(/bound/)),
      mend: () => started[0].stop(),
    });
  });

  test("kube-proxy's rules gone", async () => {
    const [add, remove] = ['add', 'delete'].map((verb) => () => net.node.nft(`${verb} table ip kube-proxy`));
    await add();
    onTestFinished(remove);
    await breakAndMend('proxyMode', doctor, { damage: remove, mend: add });
  });

  test('an address that IPVS holds', async () => {
    net.node.ip('link add kube-ipvs0 type bridge', `address add ${ADDRESS.kubeDns}/32 dev kube-ipvs0`);
    onTestFinished(() => net.node.ip('link delete kube-ipvs0'));
    expect(await codes('--cluster-listen', ADDRESS.kubeDns)).toContain('ipvs-takeover');
    expect(await codes('--cluster-listen', ADDRESS.clusterListener)).not.toContain('ipvs-takeover');
  });
});

describe('after installation', () => {
  let agent = {};
  async function start(...flags) {
    await agent.stop?.('SIGKILL');
    agent = await net.node.serve(['agent', ...FLAGS, ...flags], { stateDir });
  }
  beforeAll(() => start());

  test('cluster DNS that cannot reach the outside, while the agent can', () => {
    const { damage, mend } = rule('outside', `input priority 0; ip saddr ${ADDRESS.resolver} reject`);
    return breakAndMend('outsideNames', doctor, {
      code: 'fallback-lacks-outside',
      damage: () => damage().then(() => resolver.ask('flush')),
      mend,
    });
  });

  test('a firewall', async () => {
    const { damage, mend } = rule('node', 'input priority 0; iifname "pod" udp dport 53 drop');
    onTestFinished(mend);
    await breakAndMend('firewall', doctor, { code: 'firewall-drop', damage, mend: (found) => paste(net.node, found) });
  });

  test('pods that a firewall keeps from the agent', async () => {
    const { damage, mend } = rule('node', 'input priority 0; iifname "pod" udp dport 53 drop');
    const ask = () => net.pod.attempt(['dig', '+tries=3', '+time=1', `@${ADDRESS.clusterListener}`, 'ghcr.io']);
    await damage();
    await until('pods-blocked', async () => (await ask()) && (await codes()).includes('pods-blocked'));
    await mend();
    await until('no finding', async () => (await ask()) && (await codes()).length === 0, 120_000);
  });

  test('a listener that takes no TCP', () =>
    breakAndMend('listener', doctor, {
      code: 'listener-silent',
      ...rule('node', `output priority -400; ip daddr ${ADDRESS.nodeListener} tcp dport 53 reject`),
    }));

  test('an earlier rule that has queries tracked', () =>
    breakAndMend('conntrack', doctor, {
      code: 'tracked',
      ...rule('node', `output priority -400; ip daddr ${ADDRESS.nodeListener} ct zone set 7`),
    }));

  test('a fallback that does not answer', async () => {
    const { damage, mend } = rule('cluster', 'input priority 0; udp dport 53 reject');
    await damage().then(() => start());
    await finds('fallback-broken');
    await mend().then(() => start());
    await findsNothing();
  });

  test('a frozen agent', () =>
    breakAndMend('lease', doctor, {
      code: 'lease-not-held',
      damage: () => agent.signal('SIGSTOP'),
      mend: () => start(),
    }));

  const withoutAgent = (change) => () => agent.stop('SIGKILL').then(change);

  test('a link that is down', () =>
    breakAndMend('link', doctor, {
      code: 'link-down',
      damage: withoutAgent(() => net.node.ip('link set nodelocaldns down')),
      mend: () => start(),
    }));

  test('rules that are gone', () =>
    breakAndMend('rules', doctor, {
      code: 'rules-missing',
      damage: withoutAgent(() => net.node.nft('flush table inet neardns')),
      mend: () => start(),
    }));

  test('a listener without a server of its address family', async () => {
    const onIpv6 = ['--node-listen', ADDRESS.nodeListener6];
    await start(...onIpv6);
    await finds('cannot-fail-open');
    await start(...onIpv6, '--upstream', `${ADDRESS.outside},${ADDRESS.outside6}`);
    expect(await codes()).not.toContain('cannot-fail-open');
  });
});
