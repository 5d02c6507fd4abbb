# For a namespace that a filter names. Its pods may ask the agent, and no other name server.
# "neardns doctor" prints one that fits your addresses and policies. Not tested on a cluster that enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dns-only-through-neardns
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    # Add the kube-dns address if the agents hold it.
    - to:
        - ipBlock: {cidr: 169.254.10.11/32}
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # This rule leaves every port open but those of DNS, and of DNS over TLS and QUIC.
    # Policies add up, so REMOVE IT if the namespace has another egress policy.
    - ports:
        - {port: 1, endPort: 52, protocol: UDP}
        - {port: 54, endPort: 852, protocol: UDP}
        - {port: 854, endPort: 65535, protocol: UDP}
        - {port: 1, endPort: 52, protocol: TCP}
        - {port: 54, endPort: 852, protocol: TCP}
        - {port: 854, endPort: 65535, protocol: TCP}
