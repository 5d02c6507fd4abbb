image:
  repository: localhost/neardns
  # Empty for the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Where kube-dns is. Its address reaches the agent through a variable that only pods of that namespace get.
namespace: kube-system
clusterDomain: cluster.local

# resolver: our Deployment. coredns: the existing kube-dns Service. embedded: each agent watches the API server.
clusterDNS: resolver

agent:
  nodeListen: [169.254.10.10]
  clusterListen: [169.254.10.11]
  # Also serve the kube-dns ClusterIP, so that kubelet needs no change. Refused under IPVS.
  holdKubeDnsIP: false
  # A whole localdnsconfig.json, as a map. Empty for the built-in one.
  config: {}
  # Overrides the configuration's mode: Required, Preferred or Disabled.
  mode: ""
  # Empty for the defaults: a limit of 192Mi, or 320Mi when embedded.
  resources: {}
  # Any flag, as a variable, such as {name: NEARDNS_NO_NOTRACK, value: "true"}.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  nodeSelector:
    kubernetes.io/os: linux

resolver:
  replicas: 2
  pods: insecure
  ttl: 30
  # A Corefile, in place of the two settings above. Leave its prometheus directive on :9153.
  corefile: ""
  # Let the existing kube-dns Service select these pods.
  behindKubeDns: false
  # A second Service, as the fallback of IPv6 listeners.
  ipv6Service: false
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 256Mi}
  extraEnv: []
  nodeSelector:
    kubernetes.io/os: linux
