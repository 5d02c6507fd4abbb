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
  # Pods are watched only while the Corefile has `pods verified`, or an `acl` that names networks.
  - {apiGroups: [""], resources: [namespaces, services, pods], verbs: [list, watch]}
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
# Agents find the resolver's pods by this name: the Service's own, followed by -pods. They need the pods where nothing
# translates a diverted query's ClusterIP, as under eBPF, and to find the Service again if it gets a new address.
apiVersion: v1
kind: Service
metadata:
  name: node-local-dns-resolver-pods
  labels: {app.kubernetes.io/name: node-local-dns-resolver}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: node-local-dns-resolver}
  ports:
    - {name: dns, port: 53, protocol: UDP}
---
# This is a second way to CoreDNS, because an agent may hold the address of kube-dns itself.
apiVersion: v1
kind: Service
metadata:
  name: node-local-dns-coredns
spec:
  selector: {k8s-app: kube-dns}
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
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: node-local-dns-resolver}
    # A resolver behind kube-dns is left to the budget of kube-dns, because a pod under two cannot be evicted.
    matchExpressions:
      - {key: k8s-app, operator: NotIn, values: [kube-dns]}
---
# A new pod of a rollout exists before the old one has gone. With system-cluster-critical it would preempt a workload.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: node-local-dns-resolver
value: 1000000000
preemptionPolicy: Never
description: The resolver is scheduled before any workload, and evicts none.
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
    type: RollingUpdate
    # One replica may go first, so that a rollout also proceeds in a full cluster.
    rollingUpdate: {maxSurge: 50%, maxUnavailable: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: node-local-dns-resolver}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9153"
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
    spec:
      serviceAccountName: node-local-dns-resolver
      priorityClassName: node-local-dns-resolver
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
            # With "none", every name takes a shortcut, whatever the cluster's Corefile says.
            - {name: NEARDNS_CLUSTER_COREFILE, value: /etc/coredns/Corefile}
            - {name: NEARDNS_AGENT_CONFIG, value: /etc/neardns-agent/localdnsconfig.json}
            # kube-proxy keeps a pod's UDP flows until its readiness probe has failed, so the pod must answer for longer.
            - {name: NEARDNS_LAMEDUCK, value: 15s}
            # The pod's /dev/shm outlives a container's restart, as an emptyDir does, but does not stop a drain.
            - {name: NEARDNS_STATE_DIR, value: /dev/shm/neardns}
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
            - {name: agent-config, mountPath: /etc/neardns-agent, readOnly: true}
            - {name: coredns, mountPath: /etc/coredns, readOnly: true}
            - {name: coredns-custom, mountPath: /etc/coredns/custom, readOnly: true}
      volumes:
        # The resolver serves the agents' zones and hosts too, for nodes that have failed open.
        - name: agent-config
          configMap: {name: node-local-dns-config, optional: true}
        # The cluster's Corefile and its imports lie where CoreDNS's own pod has them.
        - name: coredns
          projected:
            sources:
              - configMap: {name: coredns, optional: true}
              - configMap: {name: rke2-coredns-rke2-coredns, optional: true}
        - name: coredns-custom
          configMap: {name: coredns-custom, optional: true}
