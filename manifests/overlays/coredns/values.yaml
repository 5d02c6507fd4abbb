# The same variant as Helm values.
clusterDNS: coredns
