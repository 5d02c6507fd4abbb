# The same variant as Helm values.
agent:
  nodeListen: [169.254.10.10, "fd00:169:254::10"]
  clusterListen: [169.254.10.11, "fd00:169:254::11"]
resolver:
  ipv6Service: true
