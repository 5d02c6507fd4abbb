{{- /* ../base/agent/agent.yaml gives the reasons for these settings. A test keeps the two in step. */}}
{{- define "neardns.agent" }}
{{- $facts := include "neardns.facts" . | fromJson }}
{{- $agent := .Values.agent }}
{{- $pool := .Values.pool }}
{{- $object := dict "root" . "name" $pool.daemonSet "namespace" $facts.namespace }}
{{- $selector := dict "k8s-app" "node-local-dns" }}
{{- with $pool.name }}{{ $_ := set $selector "neardns-pool" . }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "neardns.metadata" (merge (dict "name" (print $pool.daemonSet "-config")) $object) }}
data:
  localdnsconfig.json: |
    {{- include "neardns.config" . | nindent 4 }}
{{- if not .Values.teardown }}
---
apiVersion: apps/v1
kind: DaemonSet
{{ include "neardns.metadata" (merge (dict "labels" $selector) $object) }}
spec:
  selector:
    matchLabels: {{ toJson $selector }}
  updateStrategy: {{ include "neardns.strategy" $agent.updateStrategy }}
  template:
    {{- include "neardns.podMetadata" (dict "root" . "labels" $selector "values" $agent) | nindent 4 }}
    spec:
      serviceAccountName: {{ $facts.name }}
      automountServiceAccountToken: {{ eq .Values.clusterDNS "embedded" }}
      hostNetwork: true
      dnsPolicy: Default
      {{- include "neardns.agentNodes" . | trim | nindent 6 }}
      {{- include "neardns.fields" (pick $agent "tolerations" "priorityClassName") | trim | nindent 6 }}
      containers:
        - name: agent
          {{- include "neardns.image" . | nindent 10 }}
          args: [agent]
          env:
            {{- include "neardns.env" (list (include "neardns.agentEnv" .) $agent.extraEnv) | trim | nindent 12 }}
          resources: {{ include "neardns.agentResources" . }}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN, NET_BIND_SERVICE]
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
            - {name: config, mountPath: {{ $pool.directory }}, readOnly: true}
            - {name: state, mountPath: /var/lib/neardns}
            {{- if $agent.cniCache }}
            - {name: cni-cache, mountPath: /var/lib/cni/results, readOnly: true}
            {{- end }}
            {{- if .Values.clusterCorefile.follow }}
            {{- include "neardns.corefileMounts" . | trim | nindent 12 }}
            {{- end }}
            {{- include "neardns.listsMount" . | nindent 12 }}
            {{- with $agent.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: {name: {{ $pool.daemonSet }}-config}
        - name: state
          hostPath: {path: /var/lib/neardns, type: DirectoryOrCreate}
        {{- with $agent.cniCache }}
        - name: cni-cache
          hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if .Values.clusterCorefile.follow }}
        {{- include "neardns.corefileVolumes" $facts.corefile.mounts | trim | nindent 8 }}
        {{- end }}
        {{- include "neardns.listsVolume" . | nindent 8 }}
        {{- with $agent.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
{{- end }}

{{- if .Values.enabled }}
{{- $facts := include "neardns.facts" . | fromJson }}
{{- $object := dict "root" . "name" $facts.name "namespace" $facts.namespace }}
{{- if eq .Values.clusterDNS "embedded" }}
{{ include "neardns.rbac" $object }}
{{- end }}
{{- /* A teardown gives up the two names that NodeLocal DNSCache also has, so that an uninstall leaves its objects alone. */}}
{{- if not .Values.teardown }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "neardns.metadata" $object }}
{{- end }}
{{- include "neardns.eachPool" (list . "neardns.agent") }}
{{- end }}
