# A Prometheus rule file; for the Operator, put `groups` under a PrometheusRule's `spec`.
# The coredns_* rules are joined to neardns_mode, so that a real CoreDNS does not set them off.
groups:
  - name: neardns
    rules:
      - alert: NearDNSServfailHigh
        expr: |
          sum by (job, instance) (rate(coredns_dns_responses_total{rcode="SERVFAIL"}[5m]))
            / sum by (job, instance) (rate(coredns_dns_responses_total[5m])) > 0.03
          and on (job, instance) neardns_mode
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 3% of the answers of {{ $labels.instance }} are SERVFAIL."
          runbook: docs/runbook.md#neardnsservfailhigh
      - alert: NearDNSLatencyHigh
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (rate(coredns_dns_request_duration_seconds_bucket[5m]))) > 0.5
          and on (job, instance) neardns_mode
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One query in a hundred takes {{ $labels.instance }} over 500 ms."
          runbook: docs/runbook.md#neardnslatencyhigh
      - alert: NearDNSServingStale
        expr: |
          sum by (job, instance) (rate(coredns_cache_served_stale_total[5m]))
            / sum by (job, instance) (rate(coredns_cache_requests_total[5m])) > 0.1
          and on (job, instance) neardns_mode
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 10% of the answers of {{ $labels.instance }} are stale."
          runbook: docs/runbook.md#neardnsservingstale
      - alert: NearDNSFailedOpen
        expr: |
          (neardns_lease_held == 0 and on (job, instance) neardns_mode{mode="Required"})
          or up{job="node-local-dns"} == 0
          or increase(neardns_lease_lapses_total[10m]) > 2
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} is not answering, so queries take the fallback path."
          runbook: docs/runbook.md#neardnsfailedopen
      - alert: NearDNSCannotFailOpen
        expr: |
          neardns_fail_open_available == 0 or neardns_fallback_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.listener }} on {{ $labels.instance }} has no working fallback."
          runbook: docs/runbook.md#neardnscannotfailopen
      - alert: NearDNSUpstreamDown
        expr: |
          neardns_upstream_healthy == 0 or neardns_upstream_looping == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use the upstream {{ $labels.to }}."
          runbook: docs/runbook.md#neardnsupstreamdown
      - alert: NearDNSConfigRejected
        expr: |
          neardns_config_rejected == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused its configuration, and serves the last good one."
          runbook: docs/runbook.md#neardnsconfigrejected
      - alert: NearDNSRecordsOld
        expr: |
          neardns_cluster_records_age_seconds > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The cluster records of {{ $labels.instance }} are over a minute old."
          runbook: docs/runbook.md#neardnsrecordsold
      - alert: NearDNSClientLimited
        expr: |
          rate(neardns_rate_limited_packets_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A client on {{ $labels.instance }} is over its rate limit."
          runbook: docs/runbook.md#neardnsclientlimited
