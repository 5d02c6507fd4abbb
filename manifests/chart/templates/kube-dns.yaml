{{- /* These are our ways to the cluster's own DNS. ../base gives the reasons for the two Services. */}}
{{- if .Values.enabled }}
{{- $facts := include "neardns.facts" . | fromJson }}
{{- $besideKubeDns := dict "root" . "namespace" .Values.kubeDns.namespace }}
{{- /* Agents ask these pods on port 53, so they are of no use if CoreDNS has another. */}}
{{- $target := $facts.kubeDns.targetPorts.UDP }}
{{- if and (not $facts.hasResolver) (or (kindIs "string" $target) (eq (int $target) 53)) }}
---
apiVersion: v1
kind: Service
{{ include "neardns.metadata" (merge (dict "name" (print $facts.kubeDns.name "-pods")) $besideKubeDns) }}
spec:
  clusterIP: None
  selector: {{ toJson $facts.kubeDns.selector }}
  ports:
    - {name: dns, port: 53, protocol: UDP}
{{- end }}
{{- if $facts.kubeDns.hasSecond }}
---
apiVersion: v1
kind: Service
{{ include "neardns.metadata" (merge (dict "name" (print $facts.name "-coredns")) $besideKubeDns) }}
spec:
  {{- include "neardns.fields" (dict "clusterIP" $facts.kubeDns.secondIP "selector" $facts.kubeDns.selector) | trim | nindent 2 }}
  ports:
    {{- range $name, $protocol := dict "dns" "UDP" "dns-tcp" "TCP" }}
    {{- $target := get $facts.kubeDns.targetPorts $protocol }}
    - {name: {{ $name }}, port: 53, protocol: {{ $protocol }}{{ if ne (toString $target) "53" }}, targetPort: {{ toJson $target }}{{ end }}}
    {{- end }}
{{- end }}
{{- end }}
