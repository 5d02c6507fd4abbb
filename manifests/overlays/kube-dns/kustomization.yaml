# The existing kube-dns Service selects our resolver too. Once it is ready, scale CoreDNS to zero.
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
