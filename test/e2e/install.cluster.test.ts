import { readFileSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { sumOf } from '../../scripts/lab/client.mjs';
import { buildImages, IMAGES } from '../../scripts/lab/images.mjs';
import { startKubernetes } from '../../scripts/lab/kubernetes.mjs';
import { Lab, sleep, until } from '../../scripts/lab/lab.mjs';
import { queryFile } from '../../scripts/lab/load.mjs';
import { list, service } from '../../scripts/lab/objects.mjs';
import { fixture, OUTSIDE_ZONE, repoPath } from '../support/fixtures.js';

const imageLab = new Lab();
let archives = [];
beforeAll(async () => {
  archives = await buildImages(imageLab);
});
afterAll(() => imageLab.close());

const AGENTS = 'k8s-app=node-local-dns';
const RESOLVERS = 'app.kubernetes.io/name=node-local-dns-resolver';
const SYSTEM = ['-n', 'kube-system'];

// Each test goes on from the one before: this is one cluster's life, from NodeLocal DNSCache to us and out again.
describe.each(['nftables', 'iptables'])('with kube-proxy in %s mode', (proxyMode) => {
  const lab = new Lab();
  let cluster = {};
  const kubectl = (...args) => cluster.kubectl(args);
  const rolledOut = (what) => kubectl(...SYSTEM, 'rollout', 'status', what, '--timeout=120s');
  const exec = (pod, ...command) => kubectl('exec', pod, '--', ...command);
  const inAgent = (...command) => cluster.tryKubectl([...SYSTEM, 'exec', 'daemonset/node-local-dns', '--', ...command]);
  const pods = async (selector) =>
    JSON.parse(await kubectl(...SYSTEM, 'get', 'pods', '-l', selector, '-o', 'json')).items;
  const scrape = async (address) => (await cluster.network.call('client.mjs', 'get', `http://${address}/metrics`)).body;

  async function settled(workload, selector, count) {
    await rolledOut(workload);
    await until(`only the new pods of ${workload}`, async () => (await pods(selector)).length === count, 60_000, 300);
  }

  function clientSpec(spec) {
    const container = { name: 'client', image: IMAGES.client, volumeMounts: [{ name: 'lab', mountPath: '/lab' }] };
    return {
      terminationGracePeriodSeconds: 0,
      containers: [container],
      volumes: [{ name: 'lab', hostPath: { path: lab.root } }],
      ...spec,
    };
  }

  async function startPods(specs) {
    const items = Object.entries(specs).map(([name, spec]) => ({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name },
      spec: clientSpec(spec),
    }));
    await cluster.kubectl(['apply', '-f', '-'], JSON.stringify(list(items)));
    await kubectl('wait', '--for=condition=Ready', '--timeout=90s', ...Object.keys(specs).map((name) => `pod/${name}`));
  }

  const withNameserver = (nameserver) => ({
    dnsPolicy: 'None',
    dnsConfig: {
      nameservers: [nameserver],
      searches: ['default.svc.cluster.local', 'svc.cluster.local'],
      options: [{ name: 'ndots', value: '5' }],
    },
  });

  // Every name is new to the cache and must be fetched from cluster DNS, so the whole path is tested.
  const podNames = queryFile(
    lab,
    Array.from({ length: 60_000 }, (_, index) => `10-9-${index >> 8}-${index & 255}.default.pod.cluster.local 1 -`),
  );

  /** 200 queries a second, without retries, for as long as the action takes. */
  async function whileAsking(pod, server, action) {
    await inAgent('neardns', 'flush');
    const load = exec(
      pod,
      'load',
      server,
      '53',
      podNames.replace(lab.root, '/lab'),
      'rate=200',
      'seconds=200',
      'exact=0',
    );
    await sleep(700);
    await action();
    await sleep(1000);
    await exec(pod, 'busybox', 'killall', 'load');
    const result = JSON.parse(await load);
    expect(result.answered).toBeGreaterThan(200);
    return result;
  }

  /** Annotating a pod makes kubelet refresh its ConfigMap volume at once. */
  async function editConfig(edit) {
    const config = JSON.parse(readFileSync(repoPath('manifests/base/agent/localdnsconfig.json'), 'utf8'));
    edit(config);
    await kubectl(
      ...SYSTEM,
      'patch',
      'configmap',
      'node-local-dns-config',
      '-p',
      JSON.stringify({ data: { 'localdnsconfig.json': JSON.stringify(config) } }),
    );
    await kubectl(...SYSTEM, 'annotate', 'pods', '-l', AGENTS, '--overwrite', `edited=${Date.now()}`);
  }

  beforeAll(async () => {
    cluster = await startKubernetes(lab, { proxyMode, archives, outsideZone: OUTSIDE_ZONE });
    await kubectl('apply', '-f', fixture('stock/coredns.yaml'));
    const labels = { app: 'web' };
    const statefulSet = {
      apiVersion: 'apps/v1',
      kind: 'StatefulSet',
      metadata: { name: 'web' },
      spec: {
        serviceName: 'web',
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: clientSpec({}) },
      },
    };
    const objects = [
      service('default/hello', '10.96.7.7'),
      service('default/web', { clusterIP: 'None', selector: labels }),
      statefulSet,
    ];
    await cluster.kubectl(['apply', '-f', '-'], JSON.stringify(list(objects)));
    await startPods({ 'on-kube-dns': withNameserver('10.96.0.10'), 'on-old-cache': withNameserver('169.254.20.10') });
    await rolledOut('deployment/coredns');
  });
  afterEach(async ({ task }) => {
    if (task.result?.state !== 'fail') return;
    const logs = [AGENTS, RESOLVERS, 'k8s-app=kube-dns'].map((selector) => [
      'logs',
      ...SYSTEM,
      '-l',
      selector,
      '--prefix',
      '--tail=25',
    ]);
    for (const args of [['get', 'pods', '-A', '-o', 'wide'], ...logs])
      console.error((await cluster.tryKubectl(args)).output);
  });
  afterAll(() => lab.close());

  test("the stock NodeLocal DNSCache layout works with only the image changed, and clears the old agent's rules", async () => {
    const leftover = [
      'PREROUTING',
      '-d',
      '169.254.20.10',
      '-p',
      'udp',
      '--dport',
      53,
      '-m',
      'comment',
      '--comment',
      'NodeLocal DNS Cache: skip conntrack',
      '-j',
      'NOTRACK',
    ];
    await cluster.node.run(['iptables', '-t', 'raw', '-I', ...leftover]);
    await kubectl('apply', '-f', fixture('stock/node-local-dns.yaml'));
    await until('the agent', async () => (await inAgent('neardns', 'probe')).status === 0, 90_000, 500);
    for (const pod of ['on-kube-dns', 'on-old-cache']) {
      await until(
        'kube-proxy',
        async () => (await exec(pod, 'lookup-glibc', 'hello', 'edge.example.net')) === '10.96.7.7\n203.0.113.80',
      );
    }
    const metrics = await scrape('127.0.0.1:9253');
    for (const address of ['10.96.0.10', '169.254.20.10']) {
      expect(sumOf(metrics, 'coredns_dns_requests_total', { server: `dns://${address}:53` })).toBeGreaterThan(0);
    }
    expect(metrics).toContain('zones="example.net."');
    await until(
      'the old rule to go',
      async () => !(await cluster.node.run(['iptables', '-t', 'raw', '-S'])).includes('NOTRACK'),
    );
    expect((await cluster.node.run(['iptables', '-S'])).match(/allow DNS traffic/g)).toHaveLength(8);
  });

  test("kubeadm's CoreDNS layout works with only the image changed", async () => {
    await kubectl(...SYSTEM, 'set', 'image', 'deployment/coredns', `coredns=${IMAGES.neardns}`);
    await settled('deployment/coredns', 'k8s-app=kube-dns', 1);
    expect(await exec('on-old-cache', 'lookup-musl', '10-1-2-3.default.pod.cluster.local.')).toBe('10.1.2.3');
    const [{ status }] = await pods('k8s-app=kube-dns');
    const metrics = await scrape(`${status.podIP}:9153`);
    expect(metrics).toContain('version="neardns-');
    expect(sumOf(metrics, 'coredns_dns_responses_total', { plugin: 'kubernetes', rcode: 'NOERROR' })).toBeGreaterThan(
      0,
    );
    expect(status.containerStatuses[0].restartCount).toBe(0);
  });

  test('pods started before a migration keep resolving through it', async () => {
    const result = await whileAsking('on-old-cache', '169.254.20.10', async () => {
      await kubectl('apply', '-k', repoPath('manifests/base/resolver'));
      await rolledOut('deployment/node-local-dns-resolver');
      await kubectl('apply', '-k', repoPath('manifests/overlays/nodelocaldns'));
      await settled('daemonset/node-local-dns', AGENTS, 1);
    });
    expect(result).toMatchObject({ lost: 0, wrong: 0 });
    expect(await exec('on-kube-dns', 'lookup-glibc', 'hello')).toBe('10.96.7.7');
  });

  test('a rolling update of the agent, to the base manifests, fails no lookup', async () => {
    await startPods({
      'cluster-first': {},
      default: { dnsPolicy: 'Default' },
      'host-network': { dnsPolicy: 'ClusterFirstWithHostNet', hostNetwork: true },
      none: withNameserver('169.254.10.10'),
    });
    const result = await whileAsking('cluster-first', '169.254.10.11', async () => {
      await kubectl('apply', '-k', repoPath('manifests'));
      await settled('daemonset/node-local-dns', AGENTS, 1);
    });
    expect(result).toMatchObject({ lost: 0, wrong: 0 });
  });

  test('glibc, musl and busybox resolve under each dnsPolicy, and the bundled resolver answers', async () => {
    const webAddress = await kubectl('get', 'pod', 'web-0', '-o', 'jsonpath={.status.podIP}');
    const answered = async () => {
      const all = await Promise.all((await pods(RESOLVERS)).map(({ status }) => scrape(`${status.podIP}:9153`)));
      return sumOf(all.join('\n'), 'coredns_dns_responses_total', { plugin: 'kubernetes' });
    };
    const before = await answered();
    for (const pod of ['cluster-first', 'host-network', 'none']) {
      for (const libc of ['glibc', 'musl']) {
        expect(await exec(pod, `lookup-${libc}`, 'hello', 'web-0.web', 'ghcr.io')).toBe(
          `10.96.7.7\n${webAddress}\n192.0.2.34`,
        );
      }
      expect(await exec(pod, 'busybox', 'nslookup', 'web-0.web.default.svc.cluster.local')).toContain(webAddress);
    }
    for (const program of [['lookup-glibc'], ['lookup-musl'], ['busybox', 'nslookup']]) {
      expect(await exec('default', ...program, 'ghcr.io')).toContain('192.0.2.34');
    }
    expect(await answered()).toBeGreaterThan(before);
  });

  test('the diagnostic commands run beside the agent, and find nothing wrong with the node', async () => {
    const doctor = await inAgent('neardns', 'doctor', '--json');
    expect(JSON.parse(doctor.stdout).findings).toEqual([]);
    expect(doctor.stdout).toContain(proxyMode);
    expect((await inAgent('neardns', 'explain', 'hello')).stdout).toContain('10.96.7.7');
    expect(JSON.parse((await inAgent('neardns', 'status', '--json')).stdout)).toMatchObject({
      io: { path: 'batched' },
      subscription: { state: 'current' },
    });
    const fromOutside = await cluster.network.neardns([
      'doctor',
      '--only',
      'cluster',
      '--kubeconfig',
      cluster.kubeconfig,
      '--json',
    ]);
    // With one node, the replicas cannot be anywhere else.
    expect(JSON.parse(fromOutside.stdout).findings.map(({ code }) => code)).toEqual(['replicas-on-one-node']);
    expect((await pods(AGENTS))[0].status.containerStatuses[0].restartCount).toBe(0);
  });

  test('a ConfigMap edit takes effect', async () => {
    await editConfig((config) =>
      Object.assign(config.kubeDNSOverrides['.'], { hosts: { 'registry.example.org': ['192.0.2.32'] } }),
    );
    await until(
      'the new host',
      async () => (await exec('cluster-first', 'lookup-musl', 'registry.example.org')) === '192.0.2.32',
      100_000,
      300,
    );
    expect((await pods(AGENTS))[0].status.containerStatuses[0].restartCount).toBe(0);
  });

  test('a rolling update of the resolver, and the loss of a replica, fail no lookup', async () => {
    const result = await whileAsking('cluster-first', '169.254.10.11', async () => {
      await kubectl(...SYSTEM, 'rollout', 'restart', 'deployment/node-local-dns-resolver');
      await settled('deployment/node-local-dns-resolver', RESOLVERS, 2);
      const [{ status }] = await pods(RESOLVERS);
      await cluster.node.run([
        'ctr',
        '-n',
        'k8s.io',
        'tasks',
        'kill',
        '-s',
        'SIGKILL',
        status.containerStatuses[0].containerID.split('/').pop(),
      ]);
      await sleep(4000);
    });
    expect(result).toMatchObject({ lost: 0, wrong: 0 });
  });

  test('after an OOM kill, lookups go on', async () => {
    const result = await whileAsking('cluster-first', '169.254.10.11', async () => {
      // The agent is made the kernel's first choice, and another process fills the container's memory.
      await inAgent('sh', '-c', 'echo 1000 >/proc/1/oom_score_adj && head -c 400M /dev/zero | tail');
      await until(
        'the restart',
        async () => (await pods(AGENTS))[0].status.containerStatuses[0].lastState.terminated?.exitCode === 137,
        60_000,
        300,
      );
      await until('the new agent', async () => (await inAgent('neardns', 'probe')).status === 0, 60_000, 300);
    });
    // The agent may stall for memory before it is killed, which costs at most the lease.
    expect(result.lost + result.wrong).toBeLessThanOrEqual(200);
  });

  test('pods keep resolving through Disabled and the removal of the agent, and uninstalling leaves the node clean', async () => {
    const result = await whileAsking('cluster-first', '169.254.10.11', async () => {
      await editConfig((config) => Object.assign(config, { mode: 'Disabled' }));
      await until(
        'Disabled',
        async () => (await inAgent('neardns', 'status')).stdout.includes('mode Disabled'),
        100_000,
        300,
      );
      await kubectl(...SYSTEM, 'delete', 'daemonset', 'node-local-dns', '--cascade=foreground');
    });
    expect(result).toMatchObject({ lost: 0, wrong: 0 });
    expect(await exec('host-network', 'lookup-glibc', 'hello', 'ghcr.io')).toBe('10.96.7.7\n192.0.2.34');

    await kubectl('apply', '-k', repoPath('manifests/uninstall'));
    await rolledOut('daemonset/node-local-dns-teardown');
    expect(await cluster.node.run(['ip', 'address'])).not.toMatch(/nodelocaldns|169\.254/);
    expect(await cluster.node.run(['nft', 'list', 'tables'])).not.toContain('neardns');
    expect(await cluster.node.run(['iptables', '-S'])).not.toContain('NodeLocal');
    await until('the state to go', async () => (await cluster.node.run(['ls', '-A', '/var/lib/neardns'])) === '');
    expect(await exec('on-kube-dns', 'lookup-glibc', 'hello')).toBe('10.96.7.7');
  });
});
