apiVersion: v1
kind: ServiceAccount
metadata:
  name: node-local-dns-resolver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-local-dns-resolver
rules:
  # Add pods for NEARDNS_PODS=verified.
  - {apiGroups: [""], resources: [namespaces, services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: node-local-dns-resolver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: node-local-dns-resolver}
subjects:
  - {kind: ServiceAccount, name: node-local-dns-resolver, namespace: kube-system}
---
apiVersion: v1
kind: Service
metadata:
  name: node-local-dns-resolver
  labels: {app.kubernetes.io/name: node-local-dns-resolver}
spec:
  selector: {app.kubernetes.io/name: node-local-dns-resolver}
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, protocol: TCP}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: node-local-dns-resolver
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: node-local-dns-resolver}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: node-local-dns-resolver
  labels: {app.kubernetes.io/name: node-local-dns-resolver}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: node-local-dns-resolver}
  strategy:
    rollingUpdate: {maxSurge: 50%, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: node-local-dns-resolver}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9153"
    spec:
      serviceAccountName: node-local-dns-resolver
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
      # A preference, so that a cluster with one node or one zone still runs both replicas.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: node-local-dns-resolver}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: node-local-dns-resolver}
      # The scheduler skips both constraints above on nodes that have no zone label.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: node-local-dns-resolver}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
        # Port 53 without root or a capability.
        sysctls:
          - {name: net.ipv4.ip_unprivileged_port_start, value: "53"}
      containers:
        - name: resolver
          image: neardns
          imagePullPolicy: IfNotPresent
          args: [resolver]
          env:
            - {name: NEARDNS_CLUSTER_DOMAIN, value: cluster.local}
            - {name: NEARDNS_PODS, value: insecure}
            - {name: NEARDNS_TTL, value: "30"}
            - {name: NEARDNS_LAMEDUCK, value: 5s}
          ports:
            - {name: dns, containerPort: 53, protocol: UDP}
            - {name: dns-tcp, containerPort: 53, protocol: TCP}
            - {name: metrics, containerPort: 9153, protocol: TCP}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          volumeMounts:
            - {name: state, mountPath: /var/lib/neardns}
      volumes:
        # It outlives a container's restart, which is what the saved records are for.
        - name: state
          emptyDir: {}
