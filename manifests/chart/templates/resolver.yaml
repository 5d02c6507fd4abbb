{{- /* ../base/resolver/resolver.yaml gives the reasons for these settings. A test keeps the two in step. */}}
{{- define "neardns.resolverEnv" -}}
{{- $facts := include "neardns.facts" . | fromJson }}
{{- include "neardns.serviceVariable" (list "NODE_LOCAL_DNS_COREDNS_SERVICE_HOST" $facts.kubeDns.second) }}
{{- if $facts.ownCorefile }}
- {name: NEARDNS_CONFIG, value: /etc/neardns/Corefile}
- {name: NEARDNS_METRICS_LISTEN, value: ":9153"}
{{- else }}
- {name: NEARDNS_CLUSTER_DOMAIN, value: {{ .Values.clusterDomain | quote }}}
{{- with .Values.resolver.pods }}
- {name: NEARDNS_PODS, value: {{ . }}}
{{- end }}
{{- if not (kindIs "invalid" .Values.resolver.ttl) }}
- {name: NEARDNS_TTL, value: {{ .Values.resolver.ttl | quote }}}
{{- end }}
{{- if .Values.clusterCorefile.follow }}
{{- include "neardns.corefileEnv" . }}
{{- include "neardns.corefileAcceptEnv" .Values.clusterCorefile.accept }}
{{- end }}
{{- end }}
- {name: NEARDNS_AGENT_CONFIG, value: /etc/neardns-agent/localdnsconfig.json}
{{- include "neardns.trialEnv" . }}
{{- if .Values.resolver.behindKubeDns }}
- {name: NEARDNS_KUBE_DNS, value: none}
{{- else if .Values.agent.holdKubeDnsIP }}
- {name: NEARDNS_KUBE_DNS, value: $(NODE_LOCAL_DNS_COREDNS_SERVICE_HOST)}
{{- end }}
- {name: NEARDNS_LAMEDUCK, value: 15s}
- {name: NEARDNS_STATE_DIR, value: /dev/shm/neardns}
{{- end }}

{{- $facts := include "neardns.facts" . | fromJson }}
{{- if and .Values.enabled $facts.hasResolver }}
{{- $resolver := .Values.resolver }}
{{- $follows := and .Values.clusterCorefile.follow (not $facts.ownCorefile) }}
{{- $pods := or $follows (eq ($resolver.pods | default "") "verified") (regexMatch "pods\\s+verified" ($resolver.corefile | default "")) }}
{{- $object := dict "root" . "name" $facts.resolver "namespace" $facts.namespace }}
{{- $selector := dict "app.kubernetes.io/name" "node-local-dns-resolver" }}
{{- $labelled := merge (dict "labels" $selector) $object }}
apiVersion: v1
kind: ServiceAccount
{{ include "neardns.metadata" $object }}
---
{{ include "neardns.rbac" (merge (dict "pods" $pods) $object) }}
{{- range $suffix := ternary (list "" "-v6") (list "") (not (not $resolver.ipv6Service)) }}
---
apiVersion: v1
kind: Service
{{ include "neardns.metadata" (merge (dict "name" (print $facts.resolver $suffix)) $labelled) }}
spec:
  {{- if $suffix }}
  ipFamilies: [IPv6]
  {{- else if $resolver.clusterIP }}
  clusterIP: {{ quote $resolver.clusterIP }}
  {{- end }}
  selector: {{ toJson $selector }}
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, protocol: TCP}
---
apiVersion: v1
kind: Service
{{ include "neardns.metadata" (merge (dict "name" (print $facts.resolver $suffix "-pods")) $labelled) }}
spec:
  clusterIP: None
  {{- if $suffix }}
  ipFamilies: [IPv6]
  {{- end }}
  selector: {{ toJson $selector }}
  ports:
    - {name: dns, port: 53, protocol: UDP}
{{- end }}
{{- if $resolver.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "neardns.metadata" $object }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $selector }}
    matchExpressions:
      - {key: k8s-app, operator: NotIn, values: [kube-dns]}
{{- end }}
{{- if not $resolver.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "neardns.metadata" (omit $object "namespace") }}
value: 1000000000
preemptionPolicy: Never
description: The resolver is scheduled before any workload, and evicts none.
{{- end }}
{{- if $resolver.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "neardns.metadata" $object }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $facts.resolver }}}
  minReplicas: {{ $resolver.autoscaling.minReplicas }}
  maxReplicas: {{ $resolver.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $resolver.autoscaling.targetCPUUtilizationPercentage }}}
{{- end }}
{{- if $facts.ownCorefile }}
---
apiVersion: v1
kind: ConfigMap
{{ include "neardns.metadata" $object }}
data:
  Corefile: {{ toJson $resolver.corefile }}
{{- end }}
---
{{- $podLabels := ternary (merge (dict "k8s-app" "kube-dns") $selector) $selector (not (not $resolver.behindKubeDns)) }}
{{- $spread := list }}
{{- range $resolver.topologySpreadConstraints }}
{{- $spread = append $spread (merge (dict "labelSelector" (.labelSelector | default (dict "matchLabels" $selector))) (omit . "labelSelector")) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "neardns.metadata" $labelled }}
spec:
  {{- if not $resolver.autoscaling.enabled }}
  replicas: {{ $resolver.replicas }}
  {{- end }}
  selector:
    matchLabels: {{ toJson $selector }}
  strategy: {{ include "neardns.strategy" $resolver.updateStrategy }}
  template:
    {{- include "neardns.podMetadata" (dict "root" . "labels" $podLabels "values" $resolver) | nindent 4 }}
    spec:
      serviceAccountName: {{ $facts.resolver }}
      priorityClassName: {{ $resolver.priorityClassName | default (and $resolver.behindKubeDns "system-cluster-critical") | default $facts.resolver | quote }}
      dnsPolicy: Default
      {{- include "neardns.fields" (pick $resolver "nodeSelector" "tolerations" "affinity") | trim | nindent 6 }}
      {{- include "neardns.fields" (dict "topologySpreadConstraints" $spread "imagePullSecrets" .Values.image.pullSecrets) | trim | nindent 6 }}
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
            {{- include "neardns.env" (list (include "neardns.resolverEnv" .) $resolver.extraEnv) | trim | nindent 12 }}
          ports:
            - {name: dns, containerPort: 53, protocol: UDP}
            - {name: dns-tcp, containerPort: 53, protocol: TCP}
            - {name: metrics, containerPort: 9153, protocol: TCP}
          resources: {{ toJson $resolver.resources }}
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
            {{- if $follows }}
            {{- include "neardns.corefileMounts" . | trim | nindent 12 }}
            {{- end }}
            {{- if $facts.ownCorefile }}
            - {name: config, mountPath: /etc/neardns, readOnly: true}
            {{- end }}
            {{- include "neardns.listsMount" . | nindent 12 }}
      volumes:
        - name: agent-config
          configMap: {name: {{ $facts.name }}-config, optional: true}
        {{- if $follows }}
        {{- include "neardns.corefileVolumes" $facts.corefile.mounts | trim | nindent 8 }}
        {{- end }}
        {{- if $facts.ownCorefile }}
        - name: config
          configMap: {name: {{ $facts.resolver }}}
        {{- end }}
        {{- include "neardns.listsVolume" . | nindent 8 }}
{{- end }}
