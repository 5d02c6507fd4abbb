{{- /* ../base/resolver/resolver.yaml gives the reasons for these settings. A test keeps the two in step. */}}
{{- if eq .Values.clusterDNS "resolver" }}
{{- $corefile := .Values.resolver.corefile }}
{{- $pods := or (eq .Values.resolver.pods "verified") (regexMatch "pods\\s+verified" $corefile) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: node-local-dns-resolver
  namespace: {{ .Values.namespace }}
---
{{ include "neardns.rbac" (dict "name" "node-local-dns-resolver" "namespace" .Values.namespace "pods" $pods) }}
{{- range $suffix := ternary (list "" "-v6") (list "") .Values.resolver.ipv6Service }}
---
apiVersion: v1
kind: Service
metadata:
  name: node-local-dns-resolver{{ $suffix }}
  namespace: {{ $.Values.namespace }}
  labels: {app.kubernetes.io/name: node-local-dns-resolver}
spec:
  {{- if $suffix }}
  ipFamilies: [IPv6]
  {{- end }}
  selector: {app.kubernetes.io/name: node-local-dns-resolver}
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, protocol: TCP}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: node-local-dns-resolver
  namespace: {{ .Values.namespace }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: node-local-dns-resolver}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: node-local-dns-resolver
  namespace: {{ .Values.namespace }}
  labels: {app.kubernetes.io/name: node-local-dns-resolver}
spec:
  replicas: {{ .Values.resolver.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: node-local-dns-resolver}
  strategy:
    rollingUpdate: {maxSurge: 50%, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: node-local-dns-resolver
        {{- if .Values.resolver.behindKubeDns }}
        k8s-app: kube-dns
        {{- end }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9153"
    spec:
      serviceAccountName: node-local-dns-resolver
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      nodeSelector: {{ toJson .Values.resolver.nodeSelector }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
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
        sysctls:
          - {name: net.ipv4.ip_unprivileged_port_start, value: "53"}
      containers:
        - name: resolver
          {{- include "neardns.image" . | nindent 10 }}
          args: [resolver]
          env:
            {{- if $corefile }}
            - {name: NEARDNS_CONFIG, value: /etc/neardns/Corefile}
            - {name: NEARDNS_METRICS_LISTEN, value: ":9153"}
            {{- else }}
            - {name: NEARDNS_CLUSTER_DOMAIN, value: {{ .Values.clusterDomain | quote }}}
            - {name: NEARDNS_PODS, value: {{ .Values.resolver.pods }}}
            - {name: NEARDNS_TTL, value: {{ .Values.resolver.ttl | quote }}}
            {{- end }}
            - {name: NEARDNS_LAMEDUCK, value: 5s}
            {{- with .Values.resolver.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: dns, containerPort: 53, protocol: UDP}
            - {name: dns-tcp, containerPort: 53, protocol: TCP}
            - {name: metrics, containerPort: 9153, protocol: TCP}
          resources: {{ toJson .Values.resolver.resources }}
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
            {{- if $corefile }}
            - {name: config, mountPath: /etc/neardns, readOnly: true}
            {{- end }}
      volumes:
        - name: state
          emptyDir: {}
        {{- if $corefile }}
        - name: config
          configMap: {name: node-local-dns-resolver}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: node-local-dns-resolver
  namespace: {{ .Values.namespace }}
data:
  Corefile: {{ toJson $corefile }}
        {{- end }}
{{- end }}
