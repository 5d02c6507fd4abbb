{{/* Takes a namespace, and gives its one Service for DNS that is not ours, as JSON. Distributions name it as they like. */}}
{{- define "neardns.onlyDnsService" -}}
{{- $found := list }}
{{- range (lookup "v1" "Service" . "").items }}
{{- $service := . }}
{{- $isOurs := or (hasPrefix "node-local-dns" .metadata.name) (eq (dig "labels" "app.kubernetes.io/part-of" "" .metadata) "neardns") }}
{{- range .spec.ports }}
{{- if and (eq (int .port) 53) (eq .protocol "UDP") (ne $service.spec.clusterIP "None") (not $isOurs) }}{{ $found = append $found $service }}{{ end }}
{{- end }}
{{- end }}
{{- ternary (first (append $found dict)) dict (eq (len $found) 1) | toJson }}
{{- end }}

{{/*
What the cluster says of the real CoreDNS, as JSON: its Corefile's path, the ConfigMaps that we can mount as it does,
the paths at which its pod has something else, and whether it is scaled to zero. It is empty unless exactly one workload is behind the Service.
It takes `root`, `service` and `selector`.
*/}}
{{- define "neardns.coreDns" -}}
{{- $namespace := .root.Values.kubeDns.namespace }}
{{- $pods := list }}
{{- range $kind := list "Deployment" "DaemonSet" }}
{{- range (lookup "apps/v1" $kind $namespace "").items }}
{{- $labels := .spec.template.metadata.labels }}
{{- $isSelected := ne (get $labels "app.kubernetes.io/name") "node-local-dns-resolver" }}
{{- range $key, $value := $.selector }}{{ $isSelected = and $isSelected (eq (get $labels $key) $value) }}{{ end }}
{{- if $isSelected }}{{ $pods = append $pods (set .spec.template.spec "isStopped" (eq (toString .spec.replicas) "0")) }}{{ end }}
{{- end }}
{{- end }}

{{- $found := dict }}
{{- $pod := ternary (first (append $pods dict)) dict (eq (len $pods) 1) }}
{{- $targets := list }}
{{- range dig "spec" "ports" list .service }}
{{- if eq (int .port) 53 }}{{ $targets = append $targets (toString .targetPort) }}{{ end }}
{{- end }}
{{- $private := list }}
{{- range $container := $pod.containers }}
{{- $line := concat (.command | default list) (.args | default list) | join " " }}
{{- $file := regexFind "(^| )--?conf[ =]/[^ ]+" $line | splitList "conf" | rest | join "conf" | trimAll " =" }}
{{- if not $file }}
{{- /* A sidecar that takes the Service's queries may answer them as it likes. */}}
{{- range .ports }}
{{- if or (has (toString .containerPort) $targets) (has .name $targets) }}{{ $private = append $private "/" }}{{ end }}
{{- end }}
{{- else if not (has (dir $file) (list "/" "/etc")) }}
{{- $mounts := list }}
{{- range $mount := .volumeMounts }}
{{- $path := clean .mountPath }}
{{- $configMap := dict }}
{{- range $pod.volumes }}{{ if eq .name $mount.name }}{{ $configMap = .configMap | default dict }}{{ end }}{{ end }}
{{- if hasPrefix (print (dir $file) "/") (print $path "/") }}
{{- if and $configMap (not .subPath) (not .subPathExpr) }}
{{- $mounts = append $mounts (dict "path" $path "configMaps" (list (pick $configMap "name" "items"))) }}
{{- else }}{{ $private = append $private $path }}{{ end }}
{{- else if has $path (list "/etc/resolv.conf" "/etc/hosts") }}{{ $private = append $private $path }}
{{- end }}
{{- end }}
{{- $found = dict "file" $file "mounts" $mounts "isStopped" $pod.isStopped }}
{{- end }}
{{- end }}
{{- if or (ne ($pod.dnsPolicy | default "") "Default") (dig "dnsConfig" "nameservers" list $pod) }}
{{- $private = append $private "/etc/resolv.conf" }}
{{- end }}
{{- if $pod.hostAliases }}{{ $private = append $private "/etc/hosts" }}{{ end }}
{{- if $found }}{{ $_ := set $found "private" (uniq $private) }}{{ end }}
{{- toJson $found }}
{{- end }}

{{/* The Corefile that our pods follow, as JSON: `found`, `isStopped`, `file`, `mounts`, `private` and `accept`. It takes what `neardns.coreDns` does, and `ownCorefile`. */}}
{{- define "neardns.corefile" -}}
{{- $values := .root.Values.clusterCorefile }}
{{- $isRetired := or .root.Values.resolver.behindKubeDns .ownCorefile }}
{{- $found := include "neardns.coreDns" . | fromJson }}
{{- $corefile := pick $found "file" "mounts" }}
{{- $private := $found.private }}
{{- /* What we could not learn may be anything. Where CoreDNS is retired, there is no safer way than to run the file. */}}
{{- if not $found }}{{ $private = ternary list (list "/") (not (not $isRetired)) }}{{ end }}
{{- if or .ownCorefile $values.configMaps (not $found) }}
{{- $maps := list }}
{{- range $values.configMaps | default (list "coredns" "rke2-coredns-rke2-coredns") }}{{ $maps = append $maps (dict "name" .) }}{{ end }}
{{- if .ownCorefile }}
{{- $maps = list (dict "name" (print (include "neardns.fullname" .root) "-resolver")) }}
{{- $private = list }}
{{- end }}
{{- $corefile = dict "file" "/etc/coredns/Corefile" "mounts" (list (dict "path" "/etc/coredns" "configMaps" $maps)) }}
{{- end }}
{{- $custom := print (dir $corefile.file) "/custom" }}
{{- if or $values.customConfigMap (ne (toJson $corefile.mounts) (toJson $found.mounts)) }}
{{- $mounts := list }}
{{- range $corefile.mounts }}{{ if ne .path $custom }}{{ $mounts = append $mounts . }}{{ end }}{{ end }}
{{- $maps := list (dict "name" ($values.customConfigMap | default "coredns-custom")) }}
{{- $_ := set $corefile "mounts" (append $mounts (dict "path" $custom "configMaps" $maps)) }}
{{- end }}
{{- if kindIs "slice" $values.privatePaths }}{{ $private = $values.privatePaths }}{{ end }}
{{- /* The resolver does not apply an acl to an agent, as CoreDNS would. */}}
{{- $accept := concat ($values.accept | default list) (ternary (list "acl") list (not (not .root.Values.resolver.behindKubeDns))) }}
{{- toJson (merge (dict "found" (not (empty $found)) "isStopped" $found.isStopped "private" $private "accept" (uniq $accept)) $corefile) }}
{{- end }}

{{- define "neardns.corefileEnv" -}}
{{- $corefile := (include "neardns.facts" . | fromJson).corefile }}
- {name: NEARDNS_CLUSTER_COREFILE, value: {{ quote $corefile.file }}}
{{- with $corefile.private }}
- {name: NEARDNS_CLUSTER_COREFILE_PRIVATE, value: {{ join "," . | quote }}}
{{- end }}
{{- end }}

{{- define "neardns.corefileAcceptEnv" -}}
{{- with . }}
- {name: NEARDNS_CLUSTER_COREFILE_ACCEPT, value: {{ join "," . | quote }}}
{{- end }}
{{- end }}

{{/* Takes a mount's index. The first two have the names that ../base gives them. */}}
{{- define "neardns.corefileVolumeName" -}}
{{ index (list "coredns" "coredns-custom" (print "coredns-" .)) (min . 2) }}
{{- end }}

{{- define "neardns.corefileMounts" -}}
{{- range $index, $mount := (include "neardns.facts" . | fromJson).corefile.mounts }}
- {name: {{ include "neardns.corefileVolumeName" $index }}, mountPath: {{ quote .path }}, readOnly: true}
{{- end }}
{{- end }}

{{/* Takes the mounts. A ConfigMap that is missing, as all are in another namespace, leaves every name to CoreDNS. */}}
{{- define "neardns.corefileVolumes" -}}
{{- range $index, $mount := . }}
- name: {{ include "neardns.corefileVolumeName" $index }}
  {{- if and $index (eq (len .configMaps) 1) }}
  configMap: {{ merge (dict "optional" true) (first .configMaps) | toJson }}
  {{- else }}
  projected:
    sources:
      {{- range .configMaps }}
      - configMap: {{ merge (dict "optional" true) . | toJson }}
      {{- end }}
  {{- end }}
{{- end }}
{{- end }}
