# The agent on every node, and our resolver as its cluster DNS. docs/install.md has the variants.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [base]
