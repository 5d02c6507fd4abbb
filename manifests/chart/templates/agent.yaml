{{- /* ../base/agent/agent.yaml gives the reasons for these settings. A test keeps the two in step. */}}
{{- $embedded := eq .Values.clusterDNS "embedded" }}
{{- $listen := .Values.agent.clusterListen }}
{{- if .Values.agent.holdKubeDnsIP }}
{{- if eq .Values.clusterDNS "coredns" }}
{{- fail "agent.holdKubeDnsIP needs another way to cluster DNS than the address it holds: set clusterDNS to resolver or embedded" }}
{{- end }}
{{- $listen = append $listen "$(KUBE_DNS_SERVICE_HOST)" }}
{{- end }}
{{- if $embedded }}
{{ include "neardns.rbac" (dict "name" "node-local-dns" "namespace" .Values.namespace) }}
---
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: node-local-dns-config
  namespace: {{ .Values.namespace }}
data:
  localdnsconfig.json: |
    {{- include "neardns.config" . | nindent 4 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: node-local-dns
  namespace: {{ .Values.namespace }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-local-dns
  namespace: {{ .Values.namespace }}
  labels: {k8s-app: node-local-dns}
spec:
  selector:
    matchLabels: {k8s-app: node-local-dns}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  template:
    metadata:
      labels: {k8s-app: node-local-dns}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9253"
    spec:
      serviceAccountName: node-local-dns
      automountServiceAccountToken: {{ $embedded }}
      priorityClassName: system-node-critical
      hostNetwork: true
      dnsPolicy: Default
      nodeSelector: {{ toJson .Values.agent.nodeSelector }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          {{- include "neardns.image" . | nindent 10 }}
          args: [agent]
          env:
            - {name: NEARDNS_CONFIG, value: /etc/neardns/localdnsconfig.json}
            - {name: NEARDNS_CLUSTER_DOMAIN, value: {{ .Values.clusterDomain | quote }}}
            - {name: NEARDNS_NODE_LISTEN, value: {{ join "," .Values.agent.nodeListen | default "none" | quote }}}
            - {name: NEARDNS_CLUSTER_LISTEN, value: {{ join "," $listen | quote }}}
            {{- if $embedded }}
            - {name: NEARDNS_WATCH_CLUSTER, value: "true"}
            {{- else if eq .Values.clusterDNS "coredns" }}
            - {name: NEARDNS_CLUSTER_DNS, value: $(KUBE_DNS_SERVICE_HOST)}
            {{- else }}
            - name: NEARDNS_CLUSTER_DNS
              value: $(NODE_LOCAL_DNS_RESOLVER_SERVICE_HOST){{ if .Values.resolver.ipv6Service }},$(NODE_LOCAL_DNS_RESOLVER_V6_SERVICE_HOST){{ end }}
            {{- end }}
            {{- with .Values.agent.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          resources:
            {{- with .Values.agent.resources }}{{ toYaml . | nindent 12 }}{{ else }}
            requests: {cpu: 50m, memory: {{ ternary "128Mi" "64Mi" $embedded }}}
            limits: {memory: {{ ternary "320Mi" "192Mi" $embedded }}}
            {{- end }}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN, NET_BIND_SERVICE]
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
            {{- with .Values.agent.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: {name: node-local-dns-config}
        - name: state
          hostPath: {path: /var/lib/neardns, type: DirectoryOrCreate}
        {{- with .Values.agent.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
