{{- /* The files are data, never templates: the alerts hold Prometheus's own braces. */}}
{{- if .Values.enabled }}
{{- $facts := include "neardns.facts" . | fromJson }}
{{- $object := dict "root" . "namespace" $facts.namespace }}
{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.podMonitors.enabled }}
{{- range .Files.Get "files/pod-monitors.yaml" | splitList "\n---\n" }}
{{- $monitor := fromYaml . }}
{{- $name := replace "node-local-dns" $facts.name $monitor.metadata.name }}
{{- if or $facts.hasResolver (ne $name $facts.resolver) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "neardns.metadata" (merge (dict "name" $name "labels" $monitoring.podMonitors.labels) $object) }}
spec: {{ toJson $monitor.spec }}
{{- end }}
{{- end }}
{{- end }}
{{- if $monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "neardns.metadata" (merge (dict "name" $facts.name "labels" $monitoring.alerts.labels) $object) }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "docs/runbook.md#" (print $monitoring.alerts.runbookUrl "#") | replace ".*(node-local-dns|neardns).*" (print $facts.name "(-pool-.+)?") | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "neardns.metadata" (merge (dict "name" (print $facts.name "-dashboard") "labels" $monitoring.dashboard.labels) $object) }}
data:
  neardns.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
