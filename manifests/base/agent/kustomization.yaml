apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
resources: [agent.yaml]
components: [../image]
configMapGenerator:
  - name: node-local-dns-config
    files: [localdnsconfig.json]
    # The agent reloads it, so an edit needs no rollout.
    options: {disableNameSuffixHash: true}
