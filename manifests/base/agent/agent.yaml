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
    # The node fails open between two agents. A surge pod would preempt a workload on a full node.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}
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
      # Fargate and virtual nodes have no host network, so a pod there would stay pending and hold up every rollout.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
      containers:
        # No ports are declared: on the host network they would keep a surge pod from being scheduled.
        - name: agent
          image: neardns
          imagePullPolicy: IfNotPresent
          args: [agent]
          # Settings are variables, so that `kubectl exec ... neardns doctor` sees them too.
          env:
            - {name: NEARDNS_CONFIG, value: /etc/neardns/localdnsconfig.json}
            - {name: NEARDNS_CLUSTER_DOMAIN, value: cluster.local}
            # With "none", every name takes a shortcut, whatever the cluster's Corefile says.
            - {name: NEARDNS_CLUSTER_COREFILE, value: /etc/coredns/Corefile}
            - {name: NEARDNS_CNI_CACHE, value: /var/lib/cni/results}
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
          # While two agents overlap, either could answer an HTTP probe. These ask this container's agent,
          # through a small program that starts no Node.
          startupProbe:
            exec: {command: [/app/build/neardns-probe, --live]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            exec: {command: [/app/build/neardns-probe]}
            periodSeconds: 15
            timeoutSeconds: 5
          livenessProbe:
            exec: {command: [/app/build/neardns-probe, --live]}
            periodSeconds: 30
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/neardns, readOnly: true}
            - {name: state, mountPath: /var/lib/neardns}
            - {name: cni-cache, mountPath: /var/lib/cni/results, readOnly: true}
            - {name: coredns, mountPath: /etc/coredns, readOnly: true}
            - {name: coredns-custom, mountPath: /etc/coredns/custom, readOnly: true}
      volumes:
        - name: config
          configMap: {name: node-local-dns-config}
        - name: state
          hostPath: {path: /var/lib/neardns, type: DirectoryOrCreate}
        # The runtime's files name the pods. On a new node the agent starts before any pod has made the directory.
        - name: cni-cache
          hostPath: {path: /var/lib/cni/results, type: DirectoryOrCreate}
        # The cluster's Corefile and its imports lie where CoreDNS's own pod has them.
        - name: coredns
          projected:
            sources:
              - configMap: {name: coredns, optional: true}
              - configMap: {name: rke2-coredns-rke2-coredns, optional: true}
        - name: coredns-custom
          configMap: {name: coredns-custom, optional: true}
