{{- /* The new image reads the new configuration and flags before any node is given them. A running agent would keep its last good copy, and hide the fault until a node is added. */}}

{{- /* The addresses that stand in for those of our Services that the release is yet to create. */}}
{{- define "neardns.standIns" -}}
{{- $facts := include "neardns.facts" . | fromJson }}
{{- $wanted := dict }}
{{- if $facts.hasResolver }}{{ $_ := set $wanted $facts.resolver "192.0.2.1" }}{{ end }}
{{- if and $facts.hasResolver .Values.resolver.ipv6Service }}{{ $_ := set $wanted (print $facts.resolver "-v6") "2001:db8::1" }}{{ end }}
{{- if and $facts.kubeDns.hasSecond $facts.kubeDns.beside }}{{ $_ := set $wanted (print $facts.name "-coredns") "192.0.2.2" }}{{ end }}
{{- range $service, $address := $wanted }}
{{- if not (lookup "v1" "Service" $facts.namespace $service) }}
- {name: {{ include "neardns.variableOf" $service }}, value: {{ quote $address }}}
{{- end }}
{{- end }}
{{- end }}

{{- /* One pool's check. `.Values.check` has what all of them share. */}}
{{- define "neardns.check" }}
{{- $facts := include "neardns.facts" . | fromJson }}
{{- $check := .Values.check }}
{{- $pool := .Values.pool }}
{{- $object := dict "root" . "name" (print $pool.daemonSet "-check") "namespace" $facts.namespace }}
{{- $follows := and .Values.clusterCorefile.follow (not $facts.ownCorefile) }}
{{- $checksResolver := eq $pool.name "" }}

{{- /* An edit is tried on a node that is to serve it. A pool may have no node, and its check must not wait for one. */}}
{{- $node := ternary (include "neardns.nodeOfPool" (list . $check.nodes) | fromJson) (dict "found" true) $check.hasPools }}
{{- $tolerations := .Values.hooks.tolerations | default list }}
{{- range $node.taints }}{{ $tolerations = append $tolerations (dict "key" .key "operator" "Exists") }}{{ end }}

{{- /* A new pool's nodes have so far served the configuration of those in no pool. A dry run sends nothing to a stand-in. */}}
{{- $serving := dict }}
{{- if and $check.triesEdits $node.found (not $check.standIns) }}
{{- range list $facts.name $pool.daemonSet }}
{{- $_ := mergeOverwrite $serving (pick ((lookup "v1" "ConfigMap" $facts.namespace (print . "-config")).data | default dict) "localdnsconfig.json") }}
{{- end }}
{{- if and $checksResolver $facts.ownCorefile }}
{{- $_ := merge $serving (pick ((lookup "v1" "ConfigMap" $facts.namespace $facts.resolver).data | default dict) "Corefile") }}
{{- end }}
{{- end }}
---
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
  {{- range $name, $text := $serving }}
  serving-{{ $name }}: {{ toJson $text }}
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
      # An agent asks its servers from the node's own address.
      hostNetwork: {{ not (empty $serving) }}
      dnsPolicy: Default
      restartPolicy: Never
      {{- $anyNode := dict "Values" (dict "agent" $check.agent "image" .Values.image) }}
      {{- include "neardns.agentNodes" (ternary . $anyNode (not (not $node.found))) | trim | nindent 6 }}
      {{- include "neardns.fields" (dict "tolerations" $tolerations) | trim | nindent 6 }}
      containers:
        - name: agent
          {{- include "neardns.hookContainer" . | nindent 10 }}
          args: [agent, --dry-run{{ if hasKey $serving "localdnsconfig.json" }}, --replaces, {{ $pool.directory }}/serving-localdnsconfig.json{{ end }}]
          env:
            {{- include "neardns.env" (list (print $check.standIns (include "neardns.agentEnv" .)) (concat $check.env (.Values.agent.extraEnv | default list))) | trim | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: {{ $pool.directory }}, readOnly: true}
            {{- if $follows }}{{ include "neardns.corefileMounts" . | trim | nindent 12 }}{{ end }}
            {{- include "neardns.listsMount" . | nindent 12 }}
            {{- with .Values.agent.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
        {{- if and $checksResolver $facts.ownCorefile }}
        - name: resolver
          {{- include "neardns.hookContainer" . | nindent 10 }}
          args: [validate, /etc/neardns/Corefile]
          volumeMounts:
            - {name: config, mountPath: /etc/neardns, readOnly: true}
        {{- else if and $checksResolver $follows .Values.resolver.behindKubeDns }}
        - name: resolver
          {{- include "neardns.hookContainer" . | nindent 10 }}
          args: [resolver, --dry-run]
          env:
            {{- include "neardns.env" (list (include "neardns.resolverEnv" .) .Values.resolver.extraEnv) | trim | nindent 12 }}
          volumeMounts:
            {{- include "neardns.corefileMounts" . | trim | nindent 12 }}
        {{- end }}
        {{- if hasKey $serving "Corefile" }}
        - name: resolver-trial
          {{- include "neardns.hookContainer" . | nindent 10 }}
          args: [resolver, --dry-run, --replaces, /etc/neardns/serving-Corefile]
          env:
            {{- include "neardns.env" (list (include "neardns.resolverEnv" .) .Values.resolver.extraEnv) | trim | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/neardns, readOnly: true}
        {{- end }}
      volumes:
        {{- if $follows }}{{ include "neardns.corefileVolumes" $check.mounts | trim | nindent 8 }}{{ end }}
        - name: config
          configMap: {name: {{ $object.name }}}
        {{- include "neardns.listsVolume" . | nindent 8 }}
        {{- range deepCopy (.Values.agent.extraVolumes | default list) }}
        {{- /* A parent chart creates its ConfigMaps and Secrets only after this hook. */}}
        {{- with or .configMap .secret }}{{ $_ := set . "optional" true }}{{ end }}
        - {{ toJson . }}
        {{- end }}
{{- end }}

{{- if and .Values.enabled .Values.hooks.checkConfig (not .Values.teardown) }}
{{- $facts := include "neardns.facts" . | fromJson }}
{{- $follows := and .Values.clusterCorefile.follow (not $facts.ownCorefile) }}
{{- $mounts := $facts.corefile.mounts }}
{{- /* In another namespace our pods have no Corefile, so the check gets copies, and is told that they give no shortcut. */}}
{{- $env := list }}
{{- range $index, $mount := ternary $mounts list (and $follows (not $facts.kubeDns.beside)) }}
{{- $original := first .configMaps }}
{{- $data := (lookup "v1" "ConfigMap" $.Values.kubeDns.namespace $original.name).data }}
{{- if and $data (not (lookup "v1" "ConfigMap" $facts.namespace $original.name)) }}
{{- $env = list (dict "name" "NEARDNS_CLUSTER_COREFILE_PRIVATE" "value" "/") }}
{{- $_ := set $original "name" (print $facts.name "-check-" $index) }}
---
apiVersion: v1
kind: ConfigMap
{{ include "neardns.metadata" (dict "root" $ "name" $original.name "namespace" $facts.namespace) }}
  {{- include "neardns.hookAnnotations" "pre-install,pre-upgrade" | nindent 2 }}
    helm.sh/hook-weight: "-1"
data: {{ toJson $data }}
{{- end }}
{{- end }}
{{- $hasPools := not (empty (include "neardns.poolNames" . | fromJsonArray)) }}
{{- $nodes := list }}
{{- if $hasPools }}{{ $nodes = (lookup "v1" "Node" "" "").items }}{{ end }}
{{- $_ := set .Values "check" (dict
  "mounts" $mounts "env" $env "hasPools" $hasPools "nodes" $nodes "agent" .Values.agent
  "standIns" (include "neardns.standIns" .)
  "triesEdits" (empty (include "neardns.trialEnv" .))) }}
{{- include "neardns.eachPool" (list . "neardns.check") }}
{{- end }}
