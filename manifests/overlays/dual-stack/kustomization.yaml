# IPv6 listeners beside the IPv4 ones, for a cluster whose first family is IPv4.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base, service.yaml]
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
                  - {name: NEARDNS_NODE_LISTEN, value: "169.254.10.10,fd00:169:254::10"}
                  - {name: NEARDNS_CLUSTER_LISTEN, value: "169.254.10.11,fd00:169:254::11"}
                  - name: NEARDNS_CLUSTER_DNS
                    value: $(NODE_LOCAL_DNS_RESOLVER_SERVICE_HOST),$(NODE_LOCAL_DNS_RESOLVER_V6_SERVICE_HOST)
