apiVersion: v1
kind: ServiceAccount
metadata:
  name: node-local-dns
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-local-dns
  labels: {k8s-app: node-local-dns}
spec:
  selector:
    matchLabels: {k8s-app: node-local-dns}
  updateStrategy:
    type: RollingUpdate
    # The new agent shares the old one's ports, and the old one stops only when the new one is ready.
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  template:
    metadata:
      labels: {k8s-app: node-local-dns}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9253"
    spec:
      serviceAccountName: node-local-dns
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      hostNetwork: true
      dnsPolicy: Default
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      containers:
        # No ports are declared: on the host network they would keep the new pod of a rollout from being scheduled.
        - name: agent
          image: neardns
          imagePullPolicy: IfNotPresent
          args: [agent]
          # Settings are variables, so that `kubectl exec ... neardns doctor` sees them too.
          env:
            - {name: NEARDNS_CONFIG, value: /etc/neardns/localdnsconfig.json}
            - {name: NEARDNS_CLUSTER_DOMAIN, value: cluster.local}
            - {name: NEARDNS_NODE_LISTEN, value: 169.254.10.10}
            - {name: NEARDNS_CLUSTER_LISTEN, value: 169.254.10.11}
            - {name: NEARDNS_CLUSTER_DNS, value: $(NODE_LOCAL_DNS_RESOLVER_SERVICE_HOST)}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 192Mi}
          securityContext:
            # Kubernetes gives capabilities to root only.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN, NET_BIND_SERVICE]
          # During a rollout an HTTP probe could be answered by the other pod. These ask this container's agent.
          startupProbe:
            exec: {command: [neardns, probe, --live]}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            exec: {command: [neardns, probe]}
            periodSeconds: 15
            timeoutSeconds: 5
          livenessProbe:
            exec: {command: [neardns, probe, --live]}
            periodSeconds: 30
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/neardns, readOnly: true}
            - {name: state, mountPath: /var/lib/neardns}
      volumes:
        - name: config
          configMap: {name: node-local-dns-config}
        - name: state
          hostPath: {path: /var/lib/neardns, type: DirectoryOrCreate}
