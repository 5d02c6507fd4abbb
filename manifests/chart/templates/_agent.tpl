{{/* The agent's localdnsconfig.json. */}}
{{- define "neardns.config" -}}
{{- $stale := dict "serveStale" "IfSlow" "serveStaleDurationInSeconds" 3600 }}
{{- $node := merge (dict "forwardDestination" "VnetDNS" "protocol" "PreferUDP" "defaultCacheDurationInSeconds" 30) $stale }}
{{- $cluster := merge (dict "forwardDestination" "ClusterCoreDNS" "protocol" "ForceTCP" "defaultCacheDurationInSeconds" 30 "negativeCacheDurationInSeconds" 5) $stale }}
{{- $vnet := dict "." $node .Values.clusterDomain $cluster "in-addr.arpa" $node "ip6.arpa" $node }}
{{- $reverse := merge (dict "protocol" "PreferUDP") $cluster }}
{{- $shipped := dict "." $node .Values.clusterDomain $cluster "in-addr.arpa" $reverse "ip6.arpa" $reverse }}
{{- $kube := deepCopy $shipped }}
{{- /* A pool's zone replaces that of agent.zones as a whole. */}}
{{- range $index, $zones := list .Values.agent.zones .Values.pool.zones }}
{{- $path := ternary "agent.zones" (printf "agent.pools.%s.zones" $.Values.pool.name) (eq $index 0) }}
{{- $given := dict }}
{{- range $written, $zone := $zones }}
{{- if not (kindIs "invalid" $zone) }}
{{- $name := $written | lower | trimSuffix "." | default "." }}
{{- if hasKey $given $name }}{{ fail (printf "%s has the zone %s twice, as %s and %s: keep one" $path $name (get $given $name) $written) }}{{ end }}
{{- $_ := set $given $name $written }}
{{- $base := $node }}
{{- range $parent, $settings := $shipped }}
{{- if hasSuffix (print "." $parent) (print "." $name) }}{{ $base = $settings }}{{ end }}
{{- end }}
{{- /* A new zone goes to cluster DNS unless it says otherwise, so that the Corefile's answers for it stay. */}}
{{- if not (hasKey $shipped $name) }}{{ $base = omit $base "forwardDestination" }}{{ end }}
{{- $_ := set $kube $name (include "neardns.zone" (list $base $zone) | fromJson) }}
{{- end }}
{{- end }}
{{- end }}
{{- $config := deepCopy (.Values.agent.config | default (dict "mode" "Required" "vnetDNSOverrides" $vnet "kubeDNSOverrides" $kube)) }}
{{- with .Values.agent.mode }}{{ $_ := set $config "mode" . }}{{ end }}
{{- with .Values.agent.filters }}
{{- /* Azure's files may have all their keys under one of these two. */}}
{{- $root := $config }}
{{- range $key, $inner := $config }}{{ if has (lower $key) (list "localdnsprofile" "localdns") }}{{ $root = $inner }}{{ end }}{{ end }}
{{- $_ := set $root "filters" (concat . ($root.filters | default list)) }}
{{- end }}
{{- toPrettyJson $config }}
{{- end }}

{{- define "neardns.listsMount" -}}
{{- if .Values.agent.filterLists }}
- {name: filter-lists, mountPath: /etc/neardns/lists, readOnly: true}
{{- end }}
{{- end }}

{{/* A ConfigMap that has gone must not keep a pod from starting, which then serves the lists that it has saved. */}}
{{- define "neardns.listsVolume" -}}
{{- with deepCopy (.Values.agent.filterLists | default dict) }}
{{- with or .configMap .secret }}{{ $_ := set . "optional" true }}{{ end }}
- {{ set . "name" "filter-lists" | toJson }}
{{- end }}
{{- end }}

{{/* Takes the shipped zone that has served a zone's names, and the zone. The agent accepts a key in several spellings, but only once. */}}
{{- define "neardns.zone" -}}
{{- $zone := deepCopy (last .) }}
{{- $given := list }}
{{- range keys $zone }}{{ $given = append $given (. | lower | replace "_" "" | trimSuffix "inseconds") }}{{ end }}
{{- /* Servers of its own replace the destination, and may lack TCP. */}}
{{- if has "forwardto" $given }}{{ $given = concat $given (list "forwarddestination" "protocol") }}{{ end }}
{{- range $key, $value := first . }}
{{- if not (has ($key | lower | trimSuffix "inseconds") $given) }}{{ $_ := set $zone $key $value }}{{ end }}
{{- end }}
{{- toJson $zone }}
{{- end }}

{{- define "neardns.agentEnv" -}}
{{- $facts := include "neardns.facts" . | fromJson }}
{{- $listen := .Values.agent.clusterListen }}
{{- include "neardns.serviceVariable" (list "KUBE_DNS_SERVICE_HOST" $facts.kubeDns.address) }}
{{- if .Values.agent.holdKubeDnsIP }}
{{- $listen = append $listen "$(KUBE_DNS_SERVICE_HOST)" }}
{{- include "neardns.serviceVariable" (list "NODE_LOCAL_DNS_COREDNS_SERVICE_HOST" $facts.kubeDns.second) }}
{{- end }}
- {name: NEARDNS_CONFIG, value: {{ .Values.pool.directory }}/localdnsconfig.json}
{{- with .Values.pool.name }}
- {name: NEARDNS_POOL, value: {{ quote . }}}
{{- end }}
{{- include "neardns.trialEnv" . }}
- {name: NEARDNS_CLUSTER_DOMAIN, value: {{ .Values.clusterDomain | quote }}}
{{- if .Values.clusterCorefile.follow }}
{{- include "neardns.corefileEnv" . }}
{{- include "neardns.corefileAcceptEnv" $facts.corefile.accept }}
{{- end }}
{{- if .Values.agent.cniCache }}
- {name: NEARDNS_CNI_CACHE, value: /var/lib/cni/results}
{{- end }}
{{- $audit := .Values.agent.auditLog | default dict }}
{{- if $audit.enabled }}
- {name: NEARDNS_AUDIT_LOG, value: "true"}
- {name: NEARDNS_AUDIT_INTERVAL, value: {{ $audit.interval | default "5m" | quote }}}
- {name: NEARDNS_AUDIT_LIMIT, value: {{ $audit.limit | default 5000 | int | quote }}}
{{- end }}
- {name: NEARDNS_NODE_LISTEN, value: {{ join "," .Values.agent.nodeListen | default "none" | quote }}}
- {name: NEARDNS_CLUSTER_LISTEN, value: {{ join "," $listen | quote }}}
{{- if $facts.hasResolver }}
- name: NEARDNS_CLUSTER_DNS
  value: {{ include "neardns.addressOf" $facts.resolver }}{{ if .Values.resolver.ipv6Service }},{{ include "neardns.addressOf" (print $facts.resolver "-v6") }}{{ end }}
{{- else if eq .Values.clusterDNS "coredns" }}
- {name: NEARDNS_CLUSTER_DNS, value: $(KUBE_DNS_SERVICE_HOST)}
{{- else }}
- {name: NEARDNS_WATCH_CLUSTER, value: "true"}
{{- end }}
{{- end }}

{{/* The nodes that get an agent, or within `neardns.eachPool` the pool's agent, and the secrets that its image needs. */}}
{{- define "neardns.agentNodes" -}}
{{- $affinity := deepCopy (.Values.agent.affinity | default dict) }}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $terms := list }}
{{- range $outside := (.Values.pool | default dict).terms | default (list dict) }}
{{- $excluded := list }}
{{- range list $.Values.agent.excludeNodes $outside }}
{{- range $key, $values := . }}
{{- with $values }}{{ $excluded = append $excluded (dict "key" $key "operator" "NotIn" "values" .) }}{{ end }}
{{- end }}
{{- end }}
{{- /* A node needs to match only one term, so each gets the exclusions. */}}
{{- range dig "nodeAffinity" $required "nodeSelectorTerms" list $affinity | default (list dict) }}
{{- if $excluded }}{{ $terms = append $terms (set (deepCopy .) "matchExpressions" (concat (.matchExpressions | default list) $excluded)) }}{{ end }}
{{- end }}
{{- end }}
{{- if $terms }}
{{- $affinity = mergeOverwrite $affinity (dict "nodeAffinity" (dict $required (dict "nodeSelectorTerms" $terms))) }}
{{- end }}
{{- include "neardns.fields" (dict "nodeSelector" .Values.agent.nodeSelector "affinity" $affinity "imagePullSecrets" .Values.image.pullSecrets) }}
{{- end }}

{{- define "neardns.agentResources" -}}
{{- $embedded := eq .Values.clusterDNS "embedded" }}
{{- $requests := dict "cpu" "50m" "memory" (ternary "128Mi" "64Mi" $embedded) }}
{{- $limits := dict "memory" (ternary "320Mi" "192Mi" $embedded) }}
{{- $given := .Values.agent.resources | default dict }}
{{- /* Kubernetes refuses a request above its limit, so a default gives way to the given value that it would cross. */}}
{{- range $name, $limit := $given.limits }}
{{- if and $limit (hasKey $requests $name) (include "neardns.exceeds" (list (get $requests $name) $limit)) }}{{ $_ := set $requests $name $limit }}{{ end }}
{{- end }}
{{- range $name, $request := $given.requests }}
{{- if and $request (hasKey $limits $name) (include "neardns.exceeds" (list $request (get $limits $name))) }}{{ $_ := set $limits $name $request }}{{ end }}
{{- end }}
{{- $resources := omit $given "requests" "limits" }}
{{- range $kind, $amounts := dict "requests" $requests "limits" $limits }}
{{- range $name, $amount := index $given $kind }}
{{- if kindIs "invalid" $amount }}{{ $_ := unset $amounts $name }}{{ else }}{{ $_ := set $amounts $name $amount }}{{ end }}
{{- end }}
{{- if or (not (hasKey $given $kind)) (kindIs "map" (index $given $kind)) }}{{ $_ := set $resources $kind $amounts }}{{ end }}
{{- end }}
{{- toJson $resources }}
{{- end }}

{{/* Takes two quantities, and is not empty if the first is the larger. */}}
{{- define "neardns.exceeds" -}}
{{- $units := dict "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $amounts := list }}
{{- range . }}
{{- $unit := toString . | regexFind "[a-zA-Z]*$" }}
{{- $amounts = append $amounts (mulf (toString . | trimSuffix $unit) (get $units $unit | default 1)) }}
{{- end }}
{{- if gt (first $amounts) (last $amounts) }}true{{ end }}
{{- end }}
