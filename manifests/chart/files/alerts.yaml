# A Prometheus rule file; for the Operator, put `groups` under a PrometheusRule's `spec`.
# The coredns_* rules are joined to a series of ours, so that a real CoreDNS does not set them off.
# A target is an agent if its job or its pod's label says so, or if it has lately exported neardns_lease_held.
# Put the address of your copy of the docs before each docs/runbook.md.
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
          runbook_url: docs/runbook.md#neardnsservfailhigh
      - alert: NearDNSRefusedHigh
        expr: |
          (
            sum by (job, instance) (rate(coredns_dns_responses_total{rcode="REFUSED"}[5m])) > 1
            or sum by (job, instance) (rate(coredns_dns_responses_total{rcode="REFUSED"}[5m]))
              / sum by (job, instance) (rate(coredns_dns_responses_total[5m])) > 0.03
          )
          and on (job, instance) neardns_mode
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses over one query a second, or over 3% of them."
          runbook_url: docs/runbook.md#neardnsrefusedhigh
      - alert: NearDNSLatencyHigh
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (rate(coredns_dns_request_duration_seconds_bucket[5m]))) > 0.5
          and on (job, instance) neardns_mode
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One query in a hundred takes {{ $labels.instance }} over 500 ms."
          runbook_url: docs/runbook.md#neardnslatencyhigh
      - alert: NearDNSServingStale
        expr: |
          sum by (job, instance) (rate(coredns_cache_served_stale_total[5m]))
            / sum by (job, instance) (rate(coredns_cache_requests_total[5m])) > 0.1
          and on (job, instance) neardns_mode
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 10% of the answers of {{ $labels.instance }} are stale."
          runbook_url: docs/runbook.md#neardnsservingstale
      - alert: NearDNSFailedOpen
        expr: |
          (neardns_lease_held == 0 and on (job, instance) neardns_mode{mode="Required"})
          or up{job="node-local-dns"} == 0
          or up{k8s_app="node-local-dns"} == 0
          or (up == 0 and on (job, instance) last_over_time(neardns_lease_held[1h]))
          or increase(neardns_lease_lapses_total[10m]) > 2
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} is not answering, so queries take the fallback path."
          runbook_url: docs/runbook.md#neardnsfailedopen
      # The first half needs kube-state-metrics. The second needs a target for the node, which the plain job always has.
      - alert: NearDNSAgentAbsent
        expr: |
          kube_daemonset_status_desired_number_scheduled{daemonset=~".*(node-local-dns|neardns).*", daemonset!~".*-teardown"}
            - kube_daemonset_status_number_available > 0
          or (
            (up{job="node-local-dns"} == 0 or up{k8s_app="node-local-dns"} == 0)
            unless on (job, instance) last_over_time(neardns_io_path[1h])
          )
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ if $labels.daemonset }}The DaemonSet {{ $labels.daemonset }} has no ready agent on {{ $value }} of its
            nodes.{{ else }}No agent has been seen on {{ $labels.instance }}.{{ end }}
          runbook_url: docs/runbook.md#neardnsagentabsent
      - alert: NearDNSCannotFailOpen
        expr: |
          neardns_fail_open_available == 0 or neardns_fallback_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.listener }} on {{ $labels.instance }} has no working fallback."
          runbook_url: docs/runbook.md#neardnscannotfailopen
      - alert: NearDNSUpstreamDown
        expr: |
          neardns_upstream_healthy == 0 or neardns_upstream_looping == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use the upstream {{ $labels.to }}."
          runbook_url: docs/runbook.md#neardnsupstreamdown
      - alert: NearDNSConfigRejected
        expr: |
          neardns_config_rejected == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused its configuration."
          runbook_url: docs/runbook.md#neardnsconfigrejected
      - alert: NearDNSCorefileChanged
        expr: |
          count by (cluster, job, namespace) (neardns_corefile_objections > 0)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The cluster's Corefile is gone, or has a line that does not do what it did without neardns."
          runbook_url: docs/runbook.md#neardnscorefilechanged
      - alert: NearDNSConfigSplit
        expr: |
          count by (cluster, job, namespace, pool) (
            count by (cluster, job, namespace, pool, value) (
              coredns_reload_version_info
              * on (job, instance) group_left (pool) topk by (job, instance) (1, neardns_mode)
              and on (job, instance) (neardns_lease_held or up{job="node-local-dns"} or up{k8s_app="node-local-dns"})
            )
          ) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The agents{{ with $labels.pool }} of the pool {{ . }}{{ end }} serve {{ $value }} different configurations."
          runbook_url: docs/runbook.md#neardnsconfigsplit
      - alert: NearDNSRecordsOld
        expr: |
          neardns_cluster_records_age_seconds > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The cluster records of {{ $labels.instance }} are over a minute old."
          runbook_url: docs/runbook.md#neardnsrecordsold
      - alert: NearDNSClientLimited
        expr: |
          rate(neardns_rate_limited_packets_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A client on {{ $labels.instance }} is over its rate limit."
          runbook_url: docs/runbook.md#neardnsclientlimited
      - alert: NearDNSNotReady
        expr: |
          neardns_not_ready == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready, for the reason {{ $labels.reason }}."
          runbook_url: docs/runbook.md#neardnsnotready
      - alert: NearDNSPodsBlocked
        expr: |
          rate(neardns_blocked_packets_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A firewall or a route on {{ $labels.instance }} keeps some pods from the agent."
          runbook_url: docs/runbook.md#neardnspodsblocked
      - alert: NearDNSSetFull
        expr: |
          rate(neardns_set_overflow_packets_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A set in the nftables table of {{ $labels.instance }} is full."
          runbook_url: docs/runbook.md#neardnssetfull
