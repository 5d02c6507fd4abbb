import { afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { until } from '../../scripts/lab/lab.js';
import { ADDRESS, buildNode, Namespace, startNsd } from '../../scripts/lab/netns.js';
import { CLUSTER_FILE, HELLO, OUTSIDE_ZONE } from '../support/fixtures.js';
import { stock } from '../support/following.js';
import { recordLaunches, sharedLab } from '../support/servers.js';

// The agent sets up a real node, in front of the resolver and a real CoreDNS. The stub server is another CoreDNS.

const lab = sharedLab();
const [COREDNS, STUB] = ['10.244.3.2', '192.0.2.54'];
const GHCR = '192.0.2.34';
const launched = [];
let net = {};
let stub = {};

beforeAll(async () => {
  net = await buildNode(lab);
  net.coredns = new Namespace(lab, 'coredns');
  net.node.ip(
    `link add coredns type veth peer name eth0 netns ${net.coredns.name}`,
    'address add 10.244.3.1/24 dev coredns',
    'link set coredns up',
  );
  net.coredns.ip(`address add ${COREDNS}/24 dev eth0`, 'link set eth0 up', 'route add default via 10.244.3.1');
  net.coredns.setResolvConf(`nameserver ${ADDRESS.outside}\n`);
  net.outside.ip(`address add ${STUB}/24 dev eth0`);
  await startNsd(net.outside, OUTSIDE_ZONE, [ADDRESS.outside, ADDRESS.outside6]);
  const failing = 'template IN A failing.corp.example {\nrcode SERVFAIL\n}\nerratic {\ndrop 1\n}';
  // Health checks are answered, so only the questions fail.
  const zones = `corp.example {\nbind ${STUB}\nlog\n${failing}\n}\n. {\nbind ${STUB}\nwhoami\n}`;
  stub = await startCoreDns(net.outside, zones);
  for (const place of [net.node, net.cluster, net.coredns]) recordLaunches(place, launched);
});

afterEach(async () => {
  await Promise.all(launched.splice(0).map((program) => program.stop('SIGKILL')));
  await net.node.neardns(['teardown']);
});

async function startCoreDns(place, text) {
  const coredns = place.start(['coredns', '-conf', lab.file(`${lab.directory()}/Corefile`, text)]);
  await until('CoreDNS', () => coredns.stdout.includes('CoreDNS-'));
  return coredns;
}

async function install(Corefile) {
  const following = ['--cluster-corefile', lab.file(`${lab.directory()}/Corefile`, Corefile)];
  // This CoreDNS has no API server, and is never asked for a cluster name.
  const coredns = await startCoreDns(net.coredns, Corefile.replace(/kubernetes [^}]*}|^loop$/gm, ''));
  onTestFinished(() => coredns.stop('SIGKILL'));
  await net.cluster.serve(['resolver', '--records', CLUSTER_FILE, '--kube-dns', COREDNS, ...following]);
  return net.node.serve(['agent', '--cluster-dns', ADDRESS.clusterDns, ...following]);
}

/** Adds a firewall rule for the node's own packets, which leaves those of its pods alone. */
async function barNode(rule) {
  await net.node.nft(`table inet barred { chain output { type filter hook output priority 0; ${rule}; }; }`);
  onTestFinished(() => net.node.nft('delete table inet barred'));
}

async function ask(place, name, server = ADDRESS.clusterListener) {
  const { stdout } = await place.attempt(['dig', '+tries=1', '+time=8', '+nsid', `@${server}`, name]);
  const answer = /\tA\t(\S+)/.exec(stdout)?.[1] ?? /status: (\w+)/.exec(stdout)?.[1] ?? 'silence';
  return { answer, by: stdout.includes('localdns') ? 'agent' : 'another' };
}

/** A busy machine may stall the agent past its lease, and then the fallback answers. */
const askAgent = (place, name) =>
  until("the agent's answer", async () => {
    const { answer, by } = await ask(place, name);
    return by === 'agent' && answer;
  });

test.each(['drop', 'reject with tcp reset'])(
  'cluster names resolve where the node meets TCP with "%s"',
  async (verdict) => {
    await barNode(`ip daddr 10.0.0.0/8 tcp dport 53 ${verdict}`);
    await install(stock());
    expect(await askAgent(net.pod, HELLO.name)).toBe(HELLO.address);
  },
);

test.each(['drop', 'reject'])(
  'outside names resolve where the node meets its own servers with "%s"',
  async (verdict) => {
    await barNode(`oifname outside th dport 53 ${verdict}`);
    await install(stock());
    expect(await askAgent(net.pod, 'ghcr.io')).toBe(GHCR);
  },
);

test.each([
  `block net ${ADDRESS.neighbour} 10.244.2.7/30 10.244.2.0/24 2001:db8:7::/48`,
  `allow net ${ADDRESS.pod}/32\nblock`,
])('an acl with %j judges each pod, with the agent alive and killed', async (policies) => {
  const agent = await install(stock(`acl {\n${policies}\n}`));
  const answers = (how) =>
    Promise.all([net.pod, net.neighbour].flatMap((place) => [HELLO.name, 'ghcr.io'].map((name) => how(place, name))));
  const expected = [HELLO.address, GHCR, 'REFUSED', 'REFUSED'];
  expect(await answers(askAgent)).toEqual(expected);
  await agent.stop('SIGKILL');
  expect(await answers(ask)).toEqual(expected.map((answer) => ({ answer, by: 'another' })));
});

test.each(['failing', 'silent'])('a %s stub server gets at most twice what CoreDNS alone sends it', async (kind) => {
  await install(stock('', `corp.example {\nforward . ${STUB}\n}`));
  const sendsThrough = async (server) => {
    const name = `${server.replaceAll('.', '-')}.${kind}.corp.example`;
    await ask(net.pod, name, server);
    // This question is answered only when CoreDNS has given up on it, and so on the earlier one too.
    await ask(net.pod, `last.${kind}.corp.example`, COREDNS);
    return stub.stdout.split('\n').filter((line) => line.includes(name)).length;
  };
  const [alone, through] = await Promise.all([COREDNS, ADDRESS.clusterListener].map(sendsThrough));
  expect(through).toBeGreaterThan(0);
  expect(through).toBeLessThanOrEqual(2 * alone);
});
