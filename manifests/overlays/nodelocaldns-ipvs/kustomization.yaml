# Keeps the address of NodeLocal DNSCache's IPVS set-up, which kubelet's clusterDNS names.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: node-local-dns, namespace: kube-system}
      spec:
        template:
          spec:
            containers:
              - name: agent
                env:
                  - {name: NEARDNS_CLUSTER_LISTEN, value: "169.254.10.11,169.254.20.10"}
