# The existing kube-dns Service selects our resolver too. Once it is ready, scale CoreDNS to zero.
# The resolver then runs the Corefile itself, so first let `neardns doctor` list any line that it cannot run.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: node-local-dns-resolver, namespace: kube-system}
      spec:
        template:
          metadata:
            labels: {k8s-app: kube-dns}
          spec:
            # With CoreDNS retired these are the only DNS pods, so they may preempt as CoreDNS's do.
            priorityClassName: system-cluster-critical
            containers:
              - name: resolver
                env:
                  # The label above would lead queries for CoreDNS back to the resolver.
                  - {name: NEARDNS_KUBE_DNS, value: none}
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
                  # The resolver does not apply an acl to an agent, as CoreDNS would.
                  - {name: NEARDNS_CLUSTER_COREFILE_ACCEPT, value: acl}
