{{/* Merges a list of maps, the first winning, into one whose values are strings. `--set a=1` gives a number. */}}
{{- define "neardns.strings" -}}
{{- $all := dict }}
{{- range reverse . }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $all $key (toString $value) }}{{ end }}
{{- end }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{/* An object's metadata. It takes `root` and `name`, and may take `namespace` and `labels`. */}}
{{- define "neardns.metadata" -}}
{{- $root := .root }}
{{- $standard := dict
  "app.kubernetes.io/name" ($root.Values.nameOverride | default "node-local-dns")
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/part-of" "neardns"
  "app.kubernetes.io/version" ($root.Chart.AppVersion | replace "+" "_")
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (print $root.Chart.Name "-" $root.Chart.Version | replace "+" "_") -}}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{ include "neardns.strings" (list .labels $root.Values.commonLabels $standard) }}
{{- end }}

{{/* A pod's metadata. It takes `root`, the selector's `labels`, and may take the `values` of a workload. No label holds a version, which would roll the pods. */}}
{{- define "neardns.podMetadata" -}}
{{- $values := .values | default dict -}}
metadata:
  labels: {{ include "neardns.strings" (list .labels $values.podLabels .root.Values.commonLabels (dict "app.kubernetes.io/instance" .root.Release.Name)) }}
  {{- with $values.podAnnotations }}
  annotations: {{ include "neardns.strings" (list .) }}
  {{- end }}
{{- end }}

{{- define "neardns.image" -}}
{{- $version := .Values.image.tag | default .Chart.AppVersion | printf ":%s" }}
{{- with .Values.image.digest }}{{ $version = print "@" . }}{{ end -}}
image: {{ print .Values.image.repository $version | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Writes those entries of a map that are not empty. */}}
{{- define "neardns.fields" -}}
{{- range $key, $value := . }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* Helm merges the default rollingUpdate into any strategy, and Kubernetes refuses it beside another type. */}}
{{- define "neardns.strategy" -}}
{{- $strategy := . | default dict }}
{{- toJson (ternary $strategy (omit $strategy "rollingUpdate") (eq ($strategy.type | default "RollingUpdate") "RollingUpdate")) }}
{{- end }}

{{/* Takes the chart's variables as YAML, and the user's. Server-side apply refuses a name that is there twice. */}}
{{- define "neardns.env" -}}
{{- $env := list }}
{{- $places := dict }}
{{- range concat (fromYamlArray (first .)) (last . | default list) }}
{{- if not (hasKey $places .name) }}{{ $env = append $env .name }}{{ end }}
{{- $_ := set $places .name . }}
{{- end }}
{{- range $env }}
- {{ get $places . | toJson }}
{{- end }}
{{- end }}

{{/* Takes a variable of kubelet's that our programs read, and the address for it. It sets the variable where kubelet does not. */}}
{{- define "neardns.serviceVariable" -}}
{{- if and (last .) (ne (last .) (printf "$(%s)" (first .))) }}
- {name: {{ first . }}, value: {{ last . | quote }}}
{{- end }}
{{- end }}

{{/* An upgrade with --reuse-values may lack the value. */}}
{{- define "neardns.trialEnv" -}}
{{- if eq (toString .Values.tryEdits) "false" }}
- {name: NEARDNS_NO_TRIAL, value: "true"}
{{- end }}
{{- end }}

{{/* Read-only access for a ServiceAccount. It takes `root`, `name`, `namespace` and `pods`. */}}
{{- define "neardns.rbac" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "neardns.metadata" (omit . "namespace") }}
rules:
  - {apiGroups: [""], resources: [namespaces, services{{ if .pods }}, pods{{ end }}], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "neardns.metadata" (omit . "namespace") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .name }}, namespace: {{ quote .namespace }}}
{{- end }}

{{- define "neardns.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  seccompProfile: {type: RuntimeDefault}
  capabilities:
    drop: [ALL]
{{- end }}

{{/* What the pods of all hooks share. They do not tolerate every taint, as the agent does, which could put them on a dead node. */}}
{{- define "neardns.hookPod" -}}
restartPolicy: Never
{{- include "neardns.agentNodes" . }}
{{- include "neardns.fields" (dict "tolerations" .Values.hooks.tolerations) }}
{{- end }}

{{- define "neardns.hookContainer" -}}
{{ include "neardns.image" . }}
resources: {{ toJson .Values.hooks.resources }}
{{ include "neardns.unprivileged" . }}
{{- end }}

{{/* Continues `neardns.metadata` for a hook that runs at these events. A failed one stays, for its log. */}}
{{- define "neardns.hookAnnotations" -}}
annotations:
  helm.sh/hook: {{ . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  helm.sh/hook-output-log-policy: hook-failed
{{- end }}
