import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { listeningOnlyOn, sleep, until } from '../../scripts/lab/lab.js';
import { ADDRESS, buildNode, Namespace, POD_RESOLV_CONF } from '../../scripts/lab/netns.js';
import { externalName, list, namespace, service, slice } from '../../scripts/lab/objects.js';
import { testLab } from '../support/servers.js';

// glibc, musl, Java and HAProxy ask the agent. Each odd upstream is a real CoreDNS that is configured to be so.

const [AGENT, RESOLVER, FIRST, SECOND] = ['127.0.0.11', '127.0.0.12', '127.0.0.21', '127.0.0.22'];
const answering = (zone, address) => `template IN A ${zone} {\nanswer "{{ .Name }} 1 IN A ${address}"\n}`;
const giving = (rcode, scope = 'ANY .') => `template IN ${scope} {\nrcode ${rcode}\n}`;
const pods = (count) => Array.from({ length: count }, (_, index) => `10.244.${index >> 8}.${index & 255}`);

async function startCoreDns(place, address, ...directives) {
  const corefile = place.lab.file(`Corefile-${address}`, `. {\nbind ${address}\n${directives.join('\n')}\n}`);
  return place.start(['coredns', '-conf', corefile]).waitFor(/CoreDNS-/);
}

/** The built-in agent and resolver, in a namespace whose resolv.conf is a pod's. */
async function startCluster(place, objects, upstreams) {
  const { lab } = place;
  const records = lab.file('cluster.json', list([namespace('demo'), ...objects]));
  const common = (port) => ['--upstream', upstreams.join(','), '--metrics-listen', `127.0.0.1:${port}`];
  await place.serve(['resolver', '--listen', RESOLVER, '--records', records, ...common(9153)]);
  await place.serve(['agent', ...listeningOnlyOn(AGENT), '--cluster-dns', RESOLVER, ...common(9253)]);
  place.setResolvConf(POD_RESOLV_CONF.replace(ADDRESS.clusterListener, AGENT).replace('\n', ' node.lan\n'));
}

/** What glibc and musl each make of the names. */
async function lookUp(place, ...names) {
  const programs = [place.lab.compile('lookup.c'), place.lab.compile('lookup.c', 'musl-gcc', ['-static'])];
  const results = [];
  for (const program of programs) results.push((await place.attempt([program, ...names])).stdout.trim().split('\n'));
  return results;
}

test('glibc and musl resolve through refusals, odd aliases, truncation and an outage', async () => {
  const place = new Namespace(testLab(), 'clients');
  const hosts = place.lab.file(
    'hosts',
    pods(100)
      .map((address) => `${address} big.example\n`)
      .join(''),
  );
  const upstreams = await Promise.all([
    startCoreDns(place, FIRST, giving('REFUSED')),
    startCoreDns(
      place,
      SECOND,
      // Without some answer rule, CoreDNS 1.8.4 does not even restore the question.
      'rewrite stop {\nname regex .*\\.virtual\\.example api.shop.example\nanswer name unused unused\n}',
      answering('api.shop.example v4only.shop.example dns.node.lan dns-version.node.lan web.node.lan', '192.0.2.4'),
      giving('NOERROR', 'AAAA api.shop.example dns.node.lan dns-version.node.lan web.node.lan'),
      giving('NXDOMAIN', 'ANY shop.example lan'),
      `hosts ${hosts}`,
    ),
  ]);
  await place.nft(
    'table ip upstream { chain in { type filter hook input priority 0; ip daddr 127.0.0.22 tcp dport 53 reject with tcp reset; }; }',
  );
  const objects = [externalName('demo/v4only', 'v4only.shop.example'), service('demo/web', '10.96.1.1')];
  await startCluster(place, objects, [FIRST, SECOND]);
  const names = ['api.shop.example', 'v4only', 'dns', 'dns-version', 'tcp.web'];
  const right = Array(2).fill(names.map(() => '192.0.2.4'));
  expect(await lookUp(place, ...names)).toEqual(right);
  // glibc drops a record under another name than it asked for, and musl takes it.
  expect((await lookUp(place, 'n1.virtual.example.')).map(([found]) => found === '192.0.2.4')).toEqual([false, true]);
  for (const [addresses] of await lookUp(place, 'big.example.')) expect(addresses).toMatch(/^10\.244\./);

  for (const upstream of upstreams) upstream.signal('SIGSTOP');
  await sleep(2100);
  expect(await lookUp(place, ...names)).toEqual(right);
});

test("Java's JNDI, which asks in class ANY, gets the records of outside and cluster names", async () => {
  const place = new Namespace(testLab(), 'java');
  // CoreDNS takes other classes than IN only if it has a forward.
  await startCoreDns(place, FIRST, answering('shop.example', '192.0.2.4'), `forward lan ${SECOND}`);
  await startCluster(place, [service('demo/web', '10.96.1.1')], [FIRST]);
  const program = place.lab.file(
    'Attributes.java',
    `class Attributes {
      public static void main(String[] names) throws Exception {
        for (String name : names) System.out.println(new javax.naming.directory.InitialDirContext().getAttributes("dns:/" + name));
      }
    }`,
  );
  const { stdout, stderr } = await place.attempt(['java', program, 'api.shop.example', 'web.demo.svc.cluster.local']);
  expect(stdout, stderr).toBe('{a=A: 192.0.2.4}\n{a=A: 10.96.1.1}\n');
});

test('HAProxy finds 300 servers by address and 100 by SRV', async () => {
  const place = new Namespace(testLab(), 'haproxy');
  const objects = [
    service('demo/many', 'None'),
    slice('demo/many', pods(300)),
    service('demo/some', 'None'),
    slice('demo/some', pods(100)),
  ];
  await startCluster(place, objects, [FIRST]);
  const socket = `${place.lab.directory()}/stats`;
  const config = `global
  stats socket ${socket}
  maxconn 100
defaults
  timeout connect 1s
  timeout client 1s
  timeout server 1s
resolvers cluster
  nameserver agent ${AGENT}:53
  accepted_payload_size 8192
frontend unused
  bind 127.0.0.1:8000
backend many
  server-template pod 300 many.demo.svc.cluster.local:80 resolvers cluster resolve-prefer ipv4 init-addr none
backend some
  server-template pod 100 _http._tcp.some.demo.svc.cluster.local resolvers cluster resolve-prefer ipv4 init-addr none
`;
  place.start(['haproxy', '-db', '-f', place.lab.file('haproxy.cfg', config)]);
  const found = async (backend) =>
    new Set((await text(connect(socket).end(`show servers state ${backend}\n`))).match(/ 10\.244\.\S+/g)).size;
  await until('every server', async () => (await found('many')) === 300 && (await found('some')) === 100);
  expect([await found('many'), await found('some')]).toEqual([300, 100]);
});

test("node-cache serves a chart's Corefile: a wildcard bind, a relative import and a scoped upstream", async () => {
  const lab = testLab();
  const { node, pod, cluster, outside } = await buildNode(lab);
  outside.ip('address add fe80::53/64 dev eth0 nodad');
  await Promise.all([
    startCoreDns(cluster, ADDRESS.resolver, answering('.', '10.96.1.1')),
    startCoreDns(outside, '::', answering('.', '192.0.2.4')),
  ]);
  lab.file('etc/custom/extra.override', 'cache 30\n');
  const template = lab.file(
    'template/Corefile.base',
    `.:53 {\nbind 0.0.0.0\nimport custom/*.override\nforward . fe80::53%outside\nready 0.0.0.0:8181\n}
cluster.local:53 {\nbind 0.0.0.0\nforward . __PILLAR__CLUSTER__DNS__\n}`,
  );
  const args = ['-localip', '169.254.20.25', '-basecorefile', template, '-conf', `${lab.root}/etc/Corefile`];
  const agent = await node.serve(args, { env: { KUBE_DNS_SERVICE_HOST: ADDRESS.clusterDns } });
  const answers = (server, name, address, ...options) =>
    until(`${name} from ${server}`, async () => (await pod.dig(server, name, ...options))[0] === address);
  for (const server of ['169.254.20.25', '10.244.0.1', 'fd00:244::1'])
    await answers(server, 'www.example', '192.0.2.4');
  await answers('169.254.20.25', 'tcp.example', '192.0.2.4', '+tcp');
  expect(agent.output).not.toContain('no file matches');
  await until(
    'readiness over IPv6',
    async () => (await node.call('client.ts', 'get', 'http://[::1]:8181/ready')).status === 200,
  );
  await agent.stop('SIGKILL');
  await answers('169.254.20.25', 'web.demo.svc.cluster.local', '10.96.1.1');
});
