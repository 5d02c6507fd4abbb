{{- define "neardns.image" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "neardns.config" -}}
{{- $stale := dict "serveStale" "IfSlow" "serveStaleDurationInSeconds" 3600 }}
{{- $node := merge (dict "forwardDestination" "VnetDNS" "protocol" "PreferUDP") $stale }}
{{- $cluster := merge (dict "forwardDestination" "ClusterCoreDNS" "protocol" "ForceTCP" "cacheDurationInSeconds" 30 "negativeCacheDurationInSeconds" 5) $stale }}
{{- $vnet := dict "." $node .Values.clusterDomain $cluster "in-addr.arpa" $node "ip6.arpa" $node }}
{{- $kube := dict "." $node .Values.clusterDomain $cluster "in-addr.arpa" $cluster "ip6.arpa" $cluster }}
{{- $config := deepCopy (.Values.agent.config | default (dict "mode" "Required" "vnetDNSOverrides" $vnet "kubeDNSOverrides" $kube)) }}
{{- with .Values.agent.mode }}{{ $_ := set $config "mode" . }}{{ end }}
{{- toPrettyJson $config }}
{{- end }}

{{/* Read-only access for the ServiceAccount `name`. */}}
{{- define "neardns.rbac" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .name }}
rules:
  - {apiGroups: [""], resources: [namespaces, services{{ if .pods }}, pods{{ end }}], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .name }}, namespace: {{ .namespace }}}
{{- end }}
