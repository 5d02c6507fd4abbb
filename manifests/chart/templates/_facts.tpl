{{/* What every template needs to know, as JSON. It is worked out once, because that takes several requests to the cluster. */}}
{{- define "neardns.facts" -}}
{{- if not .Values.facts }}{{ $_ := set .Values "facts" (include "neardns.findFacts" .) }}{{ end }}
{{- .Values.facts }}
{{- end }}

{{/* `lookup` finds nothing under `helm template`. */}}
{{- define "neardns.findFacts" -}}
{{- $values := .Values }}
{{- if not $values.kubeDns }}
{{- fail "--reuse-values leaves out the defaults of values that are new in this chart: use --reset-then-reuse-values" }}
{{- end }}
{{- $namespace := include "neardns.namespace" . }}
{{- $service := lookup "v1" "Service" $values.kubeDns.namespace $values.kubeDns.name }}
{{- if and (not $service) (eq $values.kubeDns.name "kube-dns") }}
{{- $service = include "neardns.onlyDnsService" $values.kubeDns.namespace | fromJson }}
{{- end }}
{{- $serviceName := dig "metadata" "name" $values.kubeDns.name $service }}
{{- $beside := eq $namespace $values.kubeDns.namespace }}
{{- $hasResolver := eq $values.clusterDNS "resolver" }}
{{- $ownCorefile := and $hasResolver (not (empty $values.resolver.corefile)) }}
{{- $asksCoreDns := and $values.clusterCorefile.follow (not $beside) (not $ownCorefile) }}

{{- /* Kubelet gives a pod the addresses of the Services in its own namespace only. */}}
{{- $address := $values.kubeDns.clusterIP }}
{{- if not $address }}
{{- $address = ternary (include "neardns.addressOf" $serviceName) (dig "spec" "clusterIP" "" $service) $beside }}
{{- end }}

{{- $name := include "neardns.fullname" . }}
{{- $hasSecond := or $values.agent.holdKubeDnsIP (and $hasResolver (or $beside $asksCoreDns)) }}
{{- $secondIP := $values.kubeDns.secondClusterIP }}
{{- if and $hasSecond (not $beside) (not $secondIP) (contains "." $address) }}
{{- /* Kubernetes keeps the first addresses of the Service range, where kube-dns is, for Services that ask for one. */}}
{{- $octets := splitList "." $address }}
{{- $secondIP = append (initial $octets) (last $octets | atoi | add1) | join "." }}
{{- end }}
{{- $second := "" }}
{{- if $hasSecond }}
{{- $second = ternary (include "neardns.addressOf" (print $name "-coredns")) $secondIP $beside }}
{{- end }}

{{- $selector := $values.kubeDns.selector | default (dig "spec" "selector" dict $service) | default (dict "k8s-app" "kube-dns") }}
{{- $targetPorts := dict "UDP" 53 "TCP" 53 }}
{{- range dig "spec" "ports" list $service }}
{{- if eq (int .port) 53 }}{{ $_ := set $targetPorts .protocol .targetPort }}{{ end }}
{{- end }}
{{- with $values.kubeDns.targetPort }}{{ $targetPorts = dict "UDP" . "TCP" . }}{{ end }}
{{- $corefile := include "neardns.corefile" (dict "root" . "service" $service "selector" $selector "ownCorefile" $ownCorefile) | fromJson }}
{{- $kubeDns := dict "name" $serviceName "targetPorts" $targetPorts "beside" $beside "address" $address "selector" $selector "found" (not (empty $service)) "hasSecond" $hasSecond "second" $second "secondIP" $secondIP }}
{{- toJson (dict "name" $name "resolver" (print $name "-resolver") "namespace" $namespace "hasResolver" $hasResolver "ownCorefile" $ownCorefile "asksCoreDns" $asksCoreDns "corefile" $corefile "kubeDns" $kubeDns) }}
{{- end }}

{{- define "neardns.fullname" -}}
{{- $name := .Values.fullnameOverride | default "node-local-dns" }}
{{- if and .Values.nameOverride (not .Values.fullnameOverride) }}
{{- $name = ternary .Release.Name (print .Release.Name "-" .Values.nameOverride) (contains .Values.nameOverride .Release.Name) }}
{{- end }}
{{- /* The longest ending, -resolver-v6-pods, must still fit in a Service's name. */}}
{{- $name | replace "." "-" | trunc 46 | trimSuffix "-" }}
{{- end }}

{{/* The first chart put every release into kube-system. Such a release stays there, since a move replaces every pod at once. */}}
{{- define "neardns.namespace" -}}
{{- $namespace := ternary "kube-system" .Release.Namespace (eq .Release.Namespace "default") }}
{{- if and .Release.IsUpgrade (not .Values.namespace) }}
{{- range (lookup "v1" "ServiceAccount" "kube-system" "").items }}
{{- $isOurs := or (eq .metadata.name "node-local-dns") (eq (dig "labels" "app.kubernetes.io/part-of" "" .metadata) "neardns") }}
{{- $release := dig "annotations" "meta.helm.sh/release-name" "" .metadata }}
{{- $releaseNamespace := dig "annotations" "meta.helm.sh/release-namespace" "" .metadata }}
{{- if and $isOurs (eq $release $.Release.Name) (eq $releaseNamespace $.Release.Namespace) }}
{{- $namespace = "kube-system" }}
{{- end }}
{{- end }}
{{- end }}
{{- .Values.namespace | default $namespace }}
{{- end }}

{{/* The variable in which kubelet gives a pod the address of the Service with this name. */}}
{{- define "neardns.variableOf" -}}
{{ . | upper | replace "-" "_" }}_SERVICE_HOST
{{- end }}

{{- define "neardns.addressOf" -}}
$({{ include "neardns.variableOf" . }})
{{- end }}
