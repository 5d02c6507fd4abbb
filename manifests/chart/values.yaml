# docs/helm.md explains these values.

# For a parent chart's condition.
enabled: true

image:
  repository: localhost/neardns
  # Empty for the chart's appVersion.
  tag: ""
  # Such as sha256:0123... It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Empty for the release's namespace. In place of "default" the chart takes kube-system.
namespace: ""
# Objects are named node-local-dns, or RELEASE-nameOverride, or fullnameOverride.
nameOverride: ""
fullnameOverride: ""
# For every object and pod.
commonLabels: {}

clusterDomain: cluster.local

# resolver: our Deployment. coredns: the existing kube-dns Service. embedded: each agent watches the API server.
clusterDNS: resolver

# The Service of the cluster's own DNS. If there is no kube-dns, the chart takes the namespace's only Service for DNS.
kubeDns:
  name: kube-dns
  namespace: kube-system
  # Empty to ask the cluster.
  clusterIP: ""
  # The labels of its pods. Empty for the Service's selector, or k8s-app=kube-dns if the cluster cannot be asked.
  selector: {}
  # The port on which its pods listen. null for the Service's, or 53 if the cluster cannot be asked.
  targetPort: null
  # Outside its namespace, a free address for a second Service to the same pods. Empty for the one after clusterIP.
  secondClusterIP: ""

clusterCorefile:
  # CoreDNS answers what its Corefile defines. With false, every name takes a shortcut, whatever the Corefile says.
  follow: true
  # The ConfigMaps that may hold the key Corefile. Empty for the one that CoreDNS mounts.
  configMaps: []
  # The ConfigMap that the Corefile imports from its directory custom. Empty for the one that CoreDNS mounts.
  customConfigMap: ""
  # Where CoreDNS's pod has other files than ours, such as [/etc/resolv.conf]. null asks the cluster. With no cluster
  # to ask, it stands for [/], and no name takes a shortcut.
  privatePaths: null
  # Directives that depend on who asks, such as [view], whose change of meaning you accept.
  accept: []

# Agents, resolvers and upgrades refuse an edit whose new servers give no answer where the present ones do.
tryEdits: true

agent:
  nodeListen: [169.254.10.10]
  clusterListen: [169.254.10.11]
  # Also serve the kube-dns ClusterIP, so that kubelet needs no change. Under IPVS the agent cannot, and is not ready.
  holdKubeDnsIP: false
  # Zones for pods, merged into the shipped ones, such as {corp.example: {forwardTo: [192.0.2.53]}}.
  zones: {}
  # A whole localdnsconfig.json, as a map. It replaces the shipped one.
  config: {}
  # Domains that nobody may resolve, and limits for namespaces, on every node and pool, such as
  # [{name: malware, deny: [evil.example], denyFiles: [/etc/neardns/lists/bad.txt]}]. docs/filters.md has every key.
  filters: []
  # A volume with the filters' list files, such as {configMap: {name: dns-lists}}. It is mounted at /etc/neardns/lists.
  filterLists: {}
  # Overrides the configuration's mode: Required, Preferred or Disabled.
  mode: ""
  # Nodes with certain labels get their own zones, config, mode or image, such as
  # {canary: {nodeSelector: {dns: canary}, zones: {corp.example: {forwardTo: [192.0.2.54]}}}}.
  pools: {}
  # The node's directory from which the agent learns its pods' names. With "" nothing is mounted, and pods are addresses.
  cniCache: /var/lib/cni/results
  # Log which outside names each pod looks up: one line for each pod, name and interval, up to the limit on each node.
  auditLog:
    enabled: false
    interval: 5m
    limit: 5000
  # Merged into the defaults, which are larger when clusterDNS is embedded. null removes one.
  resources: {}
  # Any flag, as a variable, such as {name: NEARDNS_LOG_FORMAT, value: json}. It replaces the chart's of that name.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists
  affinity: {}
  # Nodes with one of these labels get no agent, whatever the affinity says.
  excludeNodes:
    eks.amazonaws.com/compute-type: [fargate]
    type: [virtual-kubelet]
  priorityClassName: system-node-critical
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}
  podLabels: {}
  podAnnotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "9253"

resolver:
  replicas: 2
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    # Of the CPU request. A replica can use one core.
    targetCPUUtilizationPercentage: 400
  # These two override the Corefile's. With no Corefile to follow, null stands for insecure and 30.
  pods: null
  ttl: null
  # A Corefile, in place of the two settings above. Leave its prometheus directive on :9153.
  corefile: ""
  # Let the existing kube-dns Service select these pods.
  behindKubeDns: false
  # A fixed address for the resolver's Service.
  clusterIP: ""
  # A second Service, as the fallback of IPv6 listeners.
  ipv6Service: false
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 256Mi}
  extraEnv: []
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: &addOnTolerations
    - {key: CriticalAddonsOnly, operator: Exists}
    - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {app.kubernetes.io/name: node-local-dns-resolver}
  # A constraint without a labelSelector is given the resolver's.
  topologySpreadConstraints:
    - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, matchLabelKeys: [pod-template-hash]}
    - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, matchLabelKeys: [pod-template-hash]}
  # Empty for a class of our own, which preempts nothing; with behindKubeDns, for system-cluster-critical.
  priorityClassName: ""
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 50%, maxUnavailable: 1}
  podDisruptionBudget:
    enabled: true
  podLabels: {}
  podAnnotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "9153"
    cluster-autoscaler.kubernetes.io/safe-to-evict: "true"

monitoring:
  # The first two need the Prometheus Operator. `labels` are those that it, or Grafana's sidecar, selects by.
  podMonitors:
    enabled: false
    labels: {}
  alerts:
    enabled: false
    labels: {}
    # Where you publish the runbook.
    runbookUrl: docs/runbook.md
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# The short-lived pods that check a release. They run on nodes that have an agent.
hooks:
  # Fail an install or upgrade whose configuration is faulty, or whose Corefile has a line that would change its meaning.
  checkConfig: true
  # Domains in which you mean the answers to differ from those of the cluster's own DNS. `helm test` leaves them out.
  compareIgnore: []
  tolerations: *addOnTolerations
  resources:
    requests: {cpu: "0", memory: "0"}
    limits: {memory: 192Mi}

# Before `helm uninstall`: stop the agents, and clean each node once no pod there names our address.
teardown: false
