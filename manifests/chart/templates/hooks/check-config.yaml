{{- /* The new image reads the new configuration and flags before any node is given them. A running agent would keep its last good copy, and hide the fault until a node is added. */}}
{{- define "neardns.checkEnv" -}}
{{- $facts := include "neardns.facts" . | fromJson -}}
# These Services may not exist yet. A dry run sends nothing to the addresses that stand in for them.
- {name: {{ include "neardns.variableOf" $facts.resolver }}, value: 192.0.2.1}
- {name: {{ include "neardns.variableOf" (print $facts.resolver "-v6") }}, value: "2001:db8::1"}
- {name: {{ include "neardns.variableOf" (print $facts.name "-coredns") }}, value: 192.0.2.2}
{{- include "neardns.agentEnv" . }}
{{- end }}

{{- if and .Values.enabled .Values.hooks.checkConfig (not .Values.teardown) }}
{{- $facts := include "neardns.facts" . | fromJson }}
{{- $object := dict "root" . "name" (print $facts.name "-check") "namespace" $facts.namespace }}
{{- $follows := and .Values.clusterCorefile.follow (not $facts.ownCorefile) }}
{{- $mounts := $facts.corefile.mounts }}
{{- /* In another namespace our pods have no Corefile, so the check gets copies, and is told that they give no shortcut. */}}
{{- $isCopied := false }}
{{- range $index, $mount := ternary $mounts list (and $follows (not $facts.kubeDns.beside)) }}
{{- $original := first .configMaps }}
{{- $data := (lookup "v1" "ConfigMap" $.Values.kubeDns.namespace $original.name).data }}
{{- if and $data (not (lookup "v1" "ConfigMap" $facts.namespace $original.name)) }}
{{- $isCopied = true }}
{{- $_ := set $original "name" (print $object.name "-" $index) }}
apiVersion: v1
kind: ConfigMap
{{ include "neardns.metadata" (merge (dict "name" $original.name) $object) }}
  {{- include "neardns.hookAnnotations" "pre-install,pre-upgrade" | nindent 2 }}
    helm.sh/hook-weight: "-1"
data: {{ toJson $data }}
---
{{- end }}
{{- end }}
{{- $copied := ternary (list (dict "name" "NEARDNS_CLUSTER_COREFILE_PRIVATE" "value" "/")) list $isCopied }}
apiVersion: v1
kind: ConfigMap
{{ include "neardns.metadata" $object }}
  {{- include "neardns.hookAnnotations" "pre-install,pre-upgrade" | nindent 2 }}
    helm.sh/hook-weight: "-1"
data:
  localdnsconfig.json: |
    {{- include "neardns.config" . | nindent 4 }}
  {{- if $facts.ownCorefile }}
  Corefile: {{ toJson .Values.resolver.corefile }}
  {{- end }}
---
apiVersion: batch/v1
kind: Job
{{ include "neardns.metadata" $object }}
  {{- include "neardns.hookAnnotations" "pre-install,pre-upgrade" | nindent 2 }}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    {{- include "neardns.podMetadata" (dict "root" .) | nindent 4 }}
    spec:
      automountServiceAccountToken: false
      dnsPolicy: Default
      {{- include "neardns.hookPod" . | nindent 6 }}
      containers:
        - name: agent
          {{- include "neardns.hookContainer" . | nindent 10 }}
          args: [agent, --dry-run]
          env:
            {{- include "neardns.env" (list (include "neardns.checkEnv" .) (concat $copied (.Values.agent.extraEnv | default list))) | trim | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/neardns, readOnly: true}
            {{- if $follows }}{{ include "neardns.corefileMounts" . | trim | nindent 12 }}{{ end }}
            {{- with .Values.agent.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
        {{- if $facts.ownCorefile }}
        - name: resolver
          {{- include "neardns.hookContainer" . | nindent 10 }}
          args: [validate, /etc/neardns/Corefile]
          volumeMounts:
            - {name: config, mountPath: /etc/neardns, readOnly: true}
        {{- else if and $follows .Values.resolver.behindKubeDns }}
        - name: resolver
          {{- include "neardns.hookContainer" . | nindent 10 }}
          args: [resolver, --dry-run]
          env:
            {{- include "neardns.env" (list (include "neardns.resolverEnv" .) .Values.resolver.extraEnv) | trim | nindent 12 }}
          volumeMounts:
            {{- include "neardns.corefileMounts" . | trim | nindent 12 }}
        {{- end }}
      volumes:
        {{- if $follows }}{{ include "neardns.corefileVolumes" $mounts | trim | nindent 8 }}{{ end }}
        - name: config
          configMap: {name: {{ $facts.name }}-check}
        {{- range deepCopy (.Values.agent.extraVolumes | default list) }}
        {{- /* A parent chart creates its ConfigMaps and Secrets only after this hook. */}}
        {{- with or .configMap .secret }}{{ $_ := set . "optional" true }}{{ end }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
