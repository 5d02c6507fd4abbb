import { readFileSync } from 'node:fs';
import { load, loadAll } from 'js-yaml';
import { expect, test } from 'vitest';
import { until } from '../../scripts/lab/lab.js';
import { ADDRESS, buildNode, startNsd } from '../../scripts/lab/netns.js';
import { CLUSTER_FILE, HELLO, OUTSIDE_ZONE, repoPath } from '../support/fixtures.js';
import { testLab } from '../support/servers.js';

const ALERTS = repoPath('manifests/monitoring/alerts.yaml');
const manifest = (name) => readFileSync(repoPath(`manifests/${name}`), 'utf8');
const { rules } = load(manifest('monitoring/alerts.yaml')).groups[0];
const OURS = { 'neardns_mode{mode="Required"}': '1x30', 'neardns_io_path{}': '1x30', 'up{}': '1x30' };

/** For each alert: series on which it fires, and the changes to them under which it must not. */
const CASES = {
  NearDNSServfailHigh: [
    {
      'coredns_dns_responses_total{rcode="NOERROR"}': '0+96x30',
      'coredns_dns_responses_total{rcode="SERVFAIL"}': '0+4x30',
    },
    '0+2x30',
  ],
  NearDNSRefusedHigh: [
    {
      'coredns_dns_responses_total{rcode="NOERROR"}': '0+60000x30',
      'coredns_dns_responses_total{rcode="REFUSED"}': '0+70x30',
    },
    '0+50x30',
  ],
  NearDNSAgentAbsent: [
    {
      'kube_daemonset_status_desired_number_scheduled{daemonset="node-local-dns"}': '3x30',
      'kube_daemonset_status_number_available{daemonset="node-local-dns"}': '2x30',
    },
    '3x20 2x10',
  ],
  NearDNSConfigSplit: [
    { 'coredns_reload_version_info{value="a"}': '1x30', 'coredns_reload_version_info{value="b"}': '1x30' },
    '_x20 1x10',
  ],
  NearDNSLatencyHigh: [
    {
      'coredns_dns_request_duration_seconds_bucket{le="+Inf"}': '0+100x30',
      'coredns_dns_request_duration_seconds_bucket{le="1.024"}': '0+100x30',
      'coredns_dns_request_duration_seconds_bucket{le="0.256"}': '0+95x30',
    },
    '0+100x30',
  ],
  NearDNSServingStale: [
    { 'coredns_cache_requests_total{}': '0+100x30', 'coredns_cache_served_stale_total{}': '0+11x30' },
    '0+9x30',
  ],
  NearDNSFailedOpen: [{ 'neardns_lease_held{}': '0x30' }, '1x30'],
  NearDNSCannotFailOpen: [{ 'neardns_fallback_healthy{}': '0x30' }, '1x30'],
  NearDNSUpstreamDown: [{ 'neardns_upstream_healthy{}': '0x30' }, '1x28 0 1'],
  NearDNSConfigRejected: [{ 'neardns_config_rejected{}': '1x30' }, '0x30'],
  NearDNSCorefileChanged: [{ 'neardns_corefile_objections{}': '1x30' }, '0x30'],
  NearDNSRecordsOld: [{ 'neardns_cluster_records_age_seconds{}': '0+60x30' }, '20x30'],
  NearDNSNotReady: [{ 'neardns_not_ready{reason="rules"}': '1x30' }, '0x30'],
  NearDNSPodsBlocked: [{ 'neardns_blocked_packets_total{}': '0+5x30' }, '2x30'],
  NearDNSSetFull: [{ 'neardns_set_overflow_packets_total{}': '0+5x30' }, '9x30'],
  NearDNSClientLimited: [{ 'neardns_rate_limited_packets_total{}': '0+5x30' }, '9x30'],
};

const PROMETHEUS = 'http://127.0.0.1:9090/api/v1';

function startPrometheus(lab, node, scrape_configs) {
  node.start([
    'prometheus',
    `--config.file=${lab.file('prometheus.json', { scrape_configs })}`,
    `--storage.tsdb.path=${lab.directory()}`,
    '--web.listen-address=127.0.0.1:9090',
  ]);
}

const underscored = (prefix, fields) =>
  Object.fromEntries(Object.entries(fields).map(([key, value]) => [prefix + key.replace(/\W/g, '_'), value]));

/** Debian's Prometheus has no Kubernetes discovery, so these are the labels that discovery would give a pod. */
function discoveredPod(file, address, name) {
  const { metadata, spec } = loadAll(manifest(file)).find((object) => object.spec?.template).spec.template;
  const port = spec.containers[0].ports?.find((declared) => declared.name === 'metrics');
  const labels = {
    __meta_kubernetes_namespace: 'kube-system',
    ...underscored('__meta_kubernetes_pod_', { ip: address, name, node_name: name, container_port_name: port?.name }),
    ...underscored('__meta_kubernetes_pod_label_', metadata.labels),
    ...underscored('__meta_kubernetes_pod_annotation_', metadata.annotations),
  };
  return { targets: [port ? `${address}:${port.containerPort}` : address], labels };
}

const discoveredNode = (address, instance, os) => ({
  targets: [`${address}:10250`],
  labels: { instance, __meta_kubernetes_node_label_kubernetes_io_os: os },
});

/** One scrape job for each documented way, and for each part of it. */
function scrapeJobs() {
  const agents = [1, 2].map((n) => discoveredPod('base/agent/agent.yaml', `127.0.0.${n}`, `node-${n}`));
  const resolver = discoveredPod('base/resolver/resolver.yaml', '127.0.0.3', 'resolver');
  const nodes = ['linux', 'linux', 'windows'].map((os, n) => discoveredNode(`127.0.0.${n + 1}`, `node-${n + 1}`, os));
  const job = (way, name, static_configs, relabel_configs) => ({
    job_name: `${way}/${static_configs.length}`,
    static_configs,
    relabel_configs: [{ target_label: 'job', replacement: name }, ...relabel_configs],
  });
  const monitors = loadAll(manifest('monitoring/pod-monitors.yaml').replace(/(source|target)Label/g, '$1_label'));
  const annotation = '__meta_kubernetes_pod_annotation_prometheus_io';
  const byAnnotation = [
    { source_labels: [`${annotation}_scrape`], regex: 'true', action: 'keep' },
    {
      source_labels: ['__meta_kubernetes_pod_ip', `${annotation}_port`],
      separator: ':',
      target_label: '__address__',
    },
  ];
  const copyLabels = { action: 'labelmap', regex: '__meta_kubernetes_pod_label_(.+)' };
  return [
    ...monitors.map(({ spec }, index) =>
      job('monitors', 'unset', [agents, [resolver]][index], spec.podMetricsEndpoints[0].relabelings),
    ),
    ...load(manifest('monitoring/prometheus.yaml')).scrape_configs.map(({ job_name, relabel_configs }, index) =>
      job('plain', job_name, [nodes, [resolver]][index], relabel_configs),
    ),
    job('annotations', 'kubernetes-pods', [...agents, resolver], [...byAnnotation, copyLabels]),
    job('bare annotations', 'kubernetes-pods', [...agents, resolver], byAnnotation),
  ];
}

/** Returns the labels that a real Prometheus gives two agents and a resolver, for each way of scraping. */
async function targetsByWay(lab) {
  const { node } = await buildNode(lab);
  startPrometheus(lab, node, scrapeJobs());
  const targets = await until('the targets', async () => {
    const [{ body }] = await node.call('client.ts', 'getAll', [`${PROMETHEUS}/targets`]);
    const { activeTargets } = JSON.parse(body).data;
    return activeTargets.length >= 12 && activeTargets.sort((a, b) => a.scrapeUrl.localeCompare(b.scrapeUrl));
  });
  return ['monitors', 'plain', 'annotations', 'bare annotations'].map((way) => {
    const found = targets.filter(({ scrapePool }) => scrapePool.startsWith(`${way}/`));
    expect(found.map(({ scrapeUrl }) => new URL(scrapeUrl).host)).toEqual([
      '127.0.0.1:9253',
      '127.0.0.2:9253',
      '127.0.0.3:9153',
    ]);
    return [way, found.map(({ labels }) => labels)];
  });
}

/** A test for promtool. Each of `targets` is a target's labels and its series, and `firing` is all that may fire. */
function scenario(name, targets, firing, among = '.+') {
  const selector = (labels) => Object.entries(labels).map(([key, value]) => `${key}="${value}",`);
  return {
    name,
    interval: '1m',
    input_series: targets.flatMap(([labels, series]) =>
      Object.entries(series).map(([metric, values]) => ({
        series: metric.replace('{', `{${selector(labels).join('')}`),
        values,
      })),
    ),
    promql_expr_test: [
      {
        expr: `count by (alertname) (ALERTS{alertname=~"${among}",alertstate="firing"}) # ${name}`,
        eval_time: '30m',
        exp_samples: firing.map((alert) => ({ labels: `{alertname="${alert}"}`, value: 1 })),
      },
    ],
  };
}

function scenariosFor([way, [first, second, resolver]]) {
  const serving = (hash) => ({ ...OURS, [`coredns_reload_version_info{value="${hash}"}`]: '1x30' });
  const agent = (hash) => ({ ...serving(hash), 'neardns_lease_held{}': '1x30' });
  const died = Object.fromEntries(Object.keys(agent('a')).map((metric) => [metric, '1x10 stale']));
  const stranger = { job: first.job === 'kubernetes-pods' ? first.job : 'other', instance: '127.0.0.9:9253' };
  const cluster = (title, series, firing) =>
    scenario(
      `${way}: ${title}`,
      [
        [first, agent('a')],
        [second, series],
        [resolver, serving('r')],
        [stranger, { 'up{}': '0x30', 'coredns_reload_version_info{value="c"}': '1x30' }],
      ],
      firing,
    );
  return [
    ...rules.flatMap(({ alert }) => {
      const [series, healthy] = CASES[alert];
      const faulty = { ...OURS, 'neardns_lease_held{}': '1x30', ...series };
      return [
        scenario(`${way}: over`, [[first, faulty]], [alert], alert),
        scenario(`${way}: under`, [[first, { ...faulty, [Object.keys(series).at(-1)]: healthy }]], [], alert),
      ];
    }),
    cluster('all is well', agent('a'), []),
    cluster('another configuration', agent('b'), ['NearDNSConfigSplit']),
    cluster(
      "another pool's configuration",
      { ...agent('b'), 'neardns_mode{mode="Required"}': '_x30', 'neardns_mode{mode="Required",pool="gpu"}': '1x30' },
      [],
    ),
    cluster('an agent dies', { ...died, 'up{}': '1x10 0x20' }, ['NearDNSFailedOpen']),
    // Without its pod's labels, nothing tells an agent that never started from another program.
    cluster(
      'an agent never starts',
      { 'up{}': '0x30' },
      way === 'bare annotations' ? [] : ['NearDNSAgentAbsent', 'NearDNSFailedOpen'],
    ),
    cluster('disabled', { ...agent('a'), 'neardns_lease_held{}': '0x30', 'neardns_mode{mode="Required"}': '_x30' }, []),
  ];
}

test('under each way of scraping, every alert fires over its threshold and not under it', async () => {
  const lab = testLab();
  const tests = (await targetsByWay(lab)).flatMap(scenariosFor);
  expect(
    await lab.run(['promtool', 'test', 'rules', lab.file('tests.json', { rule_files: [ALERTS], tests })]),
  ).toContain('SUCCESS');
});

test('every alert links to its entry in the runbook', () => {
  const runbook = readFileSync(repoPath('docs/runbook.md'), 'utf8');
  for (const { alert, annotations } of rules) {
    expect(runbook).toContain(`### ${alert}\n`);
    expect(annotations.runbook_url).toBe(`docs/runbook.md#${alert.toLowerCase()}`);
  }
});

test('every query of the dashboard gets data from a real Prometheus that scrapes us', async () => {
  const lab = testLab();
  const { node, pod, cluster, outside } = await buildNode(lab);
  await startNsd(outside, OUTSIDE_ZONE, [ADDRESS.outside]);
  await cluster.serve(['resolver', '--records', CLUSTER_FILE]);
  await node.serve(['agent', '--cluster-dns', ADDRESS.clusterDns]);
  const job = (name, target) => ({ job_name: name, scrape_interval: '1s', static_configs: [{ targets: [target] }] });
  startPrometheus(lab, node, [
    job('node-local-dns', '127.0.0.1:9253'),
    job('node-local-dns-resolver', `${ADDRESS.resolver}:9153`),
  ]);

  const { panels } = JSON.parse(readFileSync(repoPath('manifests/monitoring/dashboard.json'), 'utf8'));
  const queries = panels.flatMap(({ targets }) =>
    targets.map(({ expr }) => expr.replaceAll('$__rate_interval', '1m').replace(/\$(job|instance)/g, '.*')),
  );
  const urls = queries.map((query) => `${PROMETHEUS}/query?query=${encodeURIComponent(query)}`);
  let round = 0;
  await until(
    'data for every query',
    async () => {
      // A rate needs events between two scrapes, so each round has misses as well as hits.
      for (const name of [HELLO.name, 'ghcr.io', 'nope.cluster.local', `n${round++}.example`])
        await pod.dig(ADDRESS.clusterListener, name);
      const replies = await node.call('client.ts', 'getAll', urls);
      const empty = queries.filter(
        (_, index) => !JSON.parse(replies[index].body).data.result.some(({ value }) => value[1] !== 'NaN'),
      );
      expect(empty.join('\n')).toBe('');
      return true;
    },
    120_000,
    1000,
  );

  const exposition = (
    await node.call(
      'client.ts',
      'getAll',
      ['127.0.0.1:9253', `${ADDRESS.resolver}:9153`].map((target) => `http://${target}/metrics`),
    )
  )
    .map(({ body }) => body)
    .join('');
  const used = new Set(rules.flatMap(({ expr }) => expr.match(/(neardns|coredns)_\w+/g)));
  // This one has a series only for an upstream that loops.
  expect([...used].filter((name) => !exposition.includes(`\n${name}`))).toEqual(['neardns_upstream_looping']);
});
