# Keeps the addresses of NodeLocal DNSCache's iptables set-up, which running pods still hold.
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
                  - {name: NEARDNS_CLUSTER_LISTEN, value: "169.254.10.11,169.254.20.10,$(KUBE_DNS_SERVICE_HOST)"}
