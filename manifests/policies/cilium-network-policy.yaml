# The same for Cilium, which counts a node's own addresses as the entity `host`. Not tested on a Cilium cluster.
apiVersion: cilium.io/v2
kind: CiliumNetworkPolicy
metadata:
  name: allow-node-local-dns
spec:
  endpointSelector: {}
  egress:
    - toEntities: [host]
      toPorts: &dns
        - ports:
            - {port: "53", protocol: UDP}
            - {port: "53", protocol: TCP}
    - toCIDR: [169.254.10.10/31]
      toPorts: *dns
    # While no agent answers, queries go to cluster DNS itself.
    - toEndpoints:
        - matchLabels: {"k8s:io.kubernetes.pod.namespace": kube-system, app.kubernetes.io/name: node-local-dns-resolver}
        - matchLabels: {"k8s:io.kubernetes.pod.namespace": kube-system, k8s-app: kube-dns}
      toPorts: *dns
