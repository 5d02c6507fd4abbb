{{- /* An uninstall leaves the rules on each node, and with these filters they hold new pods back until an agent comes. */}}
{{- define "neardns.gatingFilters" }}
{{- /* The agent reads a key in any letter case, and with or without hyphens and underscores. */}}
{{- $config := include "neardns.config" . | lower | replace "_" "" | replace "-" "" | fromJson }}
{{- $config = or $config.localdnsprofile $config.localdns $config }}
{{- range kindIs "map" $config.filters | ternary (list $config.filters) $config.filters }}
{{- $waits := and (ne (toString .action) "audit") (ne (toString .failopen) "true") }}
{{- if and $waits (or (hasKey . "namespaces") (hasKey . "seenamespaces")) }} true{{ end }}
{{- end }}
{{- end }}

{{- $hasGate := and (not .Values.teardown) (include "neardns.eachPool" (list . "neardns.gatingFilters") | trim) }}
{{- $facts := include "neardns.facts" . | fromJson }}
{{- if and $hasGate (not .Values.enabled) (lookup "apps/v1" "DaemonSet" $facts.namespace $facts.name) }}
{{- fail "with a filter for namespaces, enabled=false would leave new pods without DNS: first upgrade with teardown=true" }}
{{- end }}
{{- if and $hasGate .Values.enabled }}
{{- /* Helm upgrades no release whose uninstall has failed, until it is rolled back. */}}
{{- $rollback := printf "helm rollback %s %d -n %s" .Release.Name .Release.Revision .Release.Namespace }}
{{- $teardown := printf "helm upgrade %s CHART -n %s --reuse-values --set teardown=true" .Release.Name .Release.Namespace }}
{{- $refusal := printf "Nothing was removed, because a filter for namespaces would leave new pods without DNS. Run '%s', and then clean the nodes with '%s'" $rollback $teardown }}
apiVersion: batch/v1
kind: Job
{{ include "neardns.metadata" (dict "root" . "name" (print $facts.name "-teardown-first") "namespace" $facts.namespace) }}
  {{- include "neardns.hookAnnotations" "pre-delete" | nindent 2 }}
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
        - name: refuse
          {{- include "neardns.hookContainer" . | nindent 10 }}
          command: [node, --eval, "console.error(process.argv[1]); process.exit(1)", {{ toJson $refusal }}]
{{- end }}
