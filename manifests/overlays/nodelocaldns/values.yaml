# The same variant as Helm values.
agent:
  clusterListen: [169.254.10.11, 169.254.20.10]
  holdKubeDnsIP: true
