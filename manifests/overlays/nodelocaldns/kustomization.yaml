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
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: node-local-dns-resolver, namespace: kube-system}
      spec:
        template:
          spec:
            containers:
              - name: resolver
                env:
                  # The address of kube-dns now leads to an agent, so it is no way to CoreDNS.
                  - {name: NEARDNS_KUBE_DNS, value: $(NODE_LOCAL_DNS_COREDNS_SERVICE_HOST)}
