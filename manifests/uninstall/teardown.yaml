# Runs `neardns teardown` once on every node. A DaemonSet is the only kind of job that reaches them all.
# Apply it last: a pod that still names our address loses DNS. docs/install.md has the steps.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-local-dns-teardown
spec:
  selector:
    matchLabels: {k8s-app: node-local-dns-teardown}
  template:
    metadata:
      labels: {k8s-app: node-local-dns-teardown}
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      hostNetwork: true
      dnsPolicy: Default
      terminationGracePeriodSeconds: 1
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      initContainers:
        # It fails, and is tried again, while an agent still runs on the node.
        - name: teardown
          image: neardns
          args: [teardown]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # The legacy iptables needs NET_RAW, for the rules of node-cache mode.
              add: [NET_ADMIN, NET_RAW]
      containers:
        - name: done
          image: neardns
          command: [sh, -c, "find /state -mindepth 1 -delete && exec sleep infinity"]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /state}
      volumes:
        - name: state
          hostPath: {path: /var/lib/neardns, type: DirectoryOrCreate}
