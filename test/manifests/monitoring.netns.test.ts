import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { expect, test } from 'vitest';
import { until } from '../../scripts/lab/lab.mjs';
import { ADDRESS, buildNode, startNsd } from '../../scripts/lab/netns.mjs';
import { CLUSTER_FILE, HELLO, OUTSIDE_ZONE, repoPath } from '../support/fixtures.js';
import { testLab } from '../support/servers.js';

const ALERTS = repoPath('manifests/monitoring/alerts.yaml');
const { rules } = load(readFileSync(ALERTS, 'utf8')).groups[0];
const OURS = { 'neardns_mode{mode="Required"}': '1x30' };

/** For each alert: series on which it fires, and the changes to them under which it must not. */
const CASES = {
  NearDNSServfailHigh: [
    {
      'coredns_dns_responses_total{rcode="NOERROR"}': '0+96x30',
      'coredns_dns_responses_total{rcode="SERVFAIL"}': '0+4x30',
    },
    '0+2x30',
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
  NearDNSRecordsOld: [{ 'neardns_cluster_records_age_seconds{}': '0+60x30' }, '20x30'],
  NearDNSClientLimited: [{ 'neardns_rate_limited_packets_total{}': '0+5x30' }, '9x30'],
};

test('every alert fires over its threshold and not under it, and has a runbook entry', async () => {
  const lab = testLab();
  const unitTest = (alert, series, fires) => ({
    interval: '1m',
    input_series: Object.entries({ ...OURS, ...series }).map(([name, values]) => ({
      series: name.replace('{', '{job="node-local-dns",instance="n1",'),
      values,
    })),
    promql_expr_test: [
      {
        expr: `count(ALERTS{alertname="${alert}",alertstate="firing"})`,
        eval_time: '30m',
        exp_samples: fires ? [{ labels: '{}', value: 1 }] : [],
      },
    ],
  });
  const tests = rules.flatMap(({ alert }) => {
    const [series, healthy] = CASES[alert];
    return [
      unitTest(alert, series, true),
      unitTest(alert, { ...series, [Object.keys(series).at(-1)]: healthy }, false),
    ];
  });
  tests.push(
    unitTest('NearDNSFailedOpen', { 'up{}': '0x30' }, true),
    unitTest('NearDNSFailedOpen', { 'neardns_lease_held{}': '0x30', 'neardns_mode{mode="Required"}': '_x30' }, false),
  );
  expect(
    await lab.run(['promtool', 'test', 'rules', lab.file('tests.json', { rule_files: [ALERTS], tests })]),
  ).toContain('SUCCESS');
  // Debian's Prometheus is built without Kubernetes discovery, so that part of the file is left out.
  const plain = load(readFileSync(repoPath('manifests/monitoring/prometheus.yaml'), 'utf8'));
  const withoutDiscovery = {
    scrape_configs: plain.scrape_configs.map((job) => ({ ...job, kubernetes_sd_configs: undefined })),
  };
  expect(await lab.run(['promtool', 'check', 'config', lab.file('plain.json', withoutDiscovery)])).toContain('SUCCESS');
  const runbook = readFileSync(repoPath('docs/runbook.md'), 'utf8');
  for (const { alert } of rules) expect(runbook).toContain(`### ${alert}\n`);
});

test('every query of the dashboard gets data from a real Prometheus that scrapes us', async () => {
  const lab = testLab();
  const { node, pod, cluster, outside } = await buildNode(lab);
  await startNsd(outside, OUTSIDE_ZONE, [ADDRESS.outside]);
  await cluster.serve(['resolver', '--records', CLUSTER_FILE]);
  await node.serve(['agent', '--cluster-dns', ADDRESS.clusterDns]);
  const job = (name, target) => ({ job_name: name, scrape_interval: '1s', static_configs: [{ targets: [target] }] });
  const config = lab.file('prometheus.json', {
    scrape_configs: [
      job('node-local-dns', '127.0.0.1:9253'),
      job('node-local-dns-resolver', `${ADDRESS.resolver}:9153`),
    ],
  });
  node.start([
    'prometheus',
    `--config.file=${config}`,
    `--storage.tsdb.path=${lab.directory()}`,
    '--web.listen-address=127.0.0.1:9090',
  ]);

  const { panels } = JSON.parse(readFileSync(repoPath('manifests/monitoring/dashboard.json'), 'utf8'));
  const queries = panels.flatMap(({ targets }) =>
    targets.map(({ expr }) => expr.replaceAll('$__rate_interval', '1m').replace(/\$(job|instance)/g, '.*')),
  );
  const urls = queries.map((query) => `http://127.0.0.1:9090/api/v1/query?query=${encodeURIComponent(query)}`);
  await until(
    'data for every query',
    async () => {
      for (const name of [HELLO.name, 'ghcr.io', 'nope.cluster.local']) await pod.dig(ADDRESS.clusterListener, name);
      const replies = await node.call('client.mjs', 'getAll', urls);
      const empty = queries.filter(
        (_, index) => !JSON.parse(replies[index].body).data.result.some(({ value }) => value[1] !== 'NaN'),
      );
      expect(empty.join('\n')).toBe('');
      return true;
    },
    40_000,
    1000,
  );

  const exposition = (
    await node.call(
      'client.mjs',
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
