{{/* The names of the pools, as JSON, in the order in which they claim a node: most labels first, and then by name. */}}
{{- define "neardns.poolNames" -}}
{{- $keys := list }}
{{- range $name, $pool := .Values.agent.pools }}
{{- if $pool }}{{ $keys = append $keys (printf "%04d %s" (sub 9999 (len $pool.nodeSelector)) $name) }}{{ end }}
{{- end }}
{{- $names := list }}
{{- range sortAlpha $keys }}{{ $names = append $names (substr 5 -1 .) }}{{ end }}
{{- toJson $names }}
{{- end }}

{{/*
Takes the root and a template's name. It renders that template for each pool, and last for the nodes that are in none.
Each time, the values are the pool's, and `.Values.pool` has its `name`, the name of its `daemonSet`, the `directory` of its
configuration, and the `terms` that keep it off the nodes of earlier pools.
*/}}
{{- define "neardns.eachPool" -}}
{{- $root := first . }}
{{- $facts := include "neardns.facts" $root | fromJson }}
{{- $earlier := list }}
{{- range $name := append (include "neardns.poolNames" $root | fromJsonArray) "" }}
{{- $pool := get ($root.Values.agent.pools | default dict) $name | default dict }}
{{- $selector := include "neardns.strings" (list $pool.nodeSelector) | fromJson }}
{{- $agent := merge (pick $pool "mode") (omit $root.Values.agent "nodeSelector" "zones" "config" "pools") }}
{{- $_ := set $agent "nodeSelector" (merge (dict) $selector ($root.Values.agent.nodeSelector | default dict)) }}
{{- $_ := set $agent "config" ($pool.config | default $root.Values.agent.config) }}
{{- $_ := set $agent "zones" $root.Values.agent.zones }}
{{- $image := merge (dict) ($pool.image | default dict) (omit $root.Values.image (ternary "digest" "" (hasKey ($pool.image | default dict) "tag"))) }}
{{- $values := omit $root.Values "agent" "image" }}
{{- $_ := set (set $values "agent" $agent) "image" $image }}
{{- $_ := set $values "pool" (dict
  "name" $name
  "daemonSet" (ternary $facts.name (print $facts.name "-pool-" $name) (eq $name ""))
  "directory" (ternary "/etc/neardns" (print "/etc/neardns-pools/" $name) (eq $name ""))
  "zones" $pool.zones
  "terms" (include "neardns.termsOutside" (list $selector $earlier) | fromJsonArray)) }}
{{- include (last $) (dict "Values" $values "Release" $root.Release "Chart" $root.Chart "Capabilities" $root.Capabilities) }}
{{- $earlier = append $earlier $selector }}
{{- end }}
{{- end }}

{{/*
Takes a pool's labels and those of earlier pools. It gives, as JSON, the ways in which a node of the pool can be in none of
those. Each way maps labels to values that the node lacks. An affinity has no "not all of these", so they multiply.
*/}}
{{- define "neardns.termsOutside" -}}
{{- $own := first . }}
{{- $terms := list dict }}
{{- range $other := last . }}
{{- $next := list }}
{{- range $term := $terms }}
{{- $isOutside := false }}
{{- $ways := list }}
{{- range $key, $value := $other }}
{{- $lacked := get $term $key | default list }}
{{- if or (has $value $lacked) (and (hasKey $own $key) (ne (get $own $key) $value)) }}{{ $isOutside = true }}
{{- else if not (hasKey $own $key) }}{{ $ways = append $ways (set (deepCopy $term) $key (append $lacked $value | sortAlpha)) }}
{{- end }}
{{- end }}
{{- $next = concat $next (ternary (list $term) $ways $isOutside) }}
{{- end }}
{{- $terms = uniq $next }}
{{- if gt (len $terms) 64 }}
{{- fail "agent.pools needs an affinity of over 64 terms to give each node one agent: select each pool by one label" }}
{{- end }}
{{- end }}
{{- toJson $terms }}
{{- end }}

{{/* Takes a node's labels and the fields of `neardns.agentNodes`. It is not empty if they surely allow the node. */}}
{{- define "neardns.allowsNode" -}}
{{- $labels := first . }}
{{- $isAllowed := false }}
{{- range dig "affinity" "nodeAffinity" "requiredDuringSchedulingIgnoredDuringExecution" "nodeSelectorTerms" (list dict) (last .) }}
{{- $matches := not .matchFields }}
{{- range .matchExpressions }}
{{- $exists := hasKey $labels .key }}
{{- $isIn := and $exists (has (get $labels .key) (.values | default list)) }}
{{- $matches = and $matches (get (dict "In" $isIn "NotIn" (not $isIn) "Exists" $exists "DoesNotExist" (not $exists)) .operator) }}
{{- end }}
{{- $isAllowed = or $isAllowed $matches }}
{{- end }}
{{- range $key, $value := (last .).nodeSelector }}
{{- $isAllowed = and $isAllowed (hasKey $labels $key) (eq (get $labels $key) (toString $value)) }}
{{- end }}
{{- if $isAllowed }}true{{ end }}
{{- end }}

{{/* A node of this pool that can take a pod now, as JSON: `found`, and its `taints`. It takes the root and the cluster's nodes. */}}
{{- define "neardns.nodeOfPool" -}}
{{- $allowed := include "neardns.agentNodes" (first .) | fromYaml }}
{{- $node := dict }}
{{- range last . }}
{{- /* Kubernetes' own taints say that a node is cordoned, not ready or short of something. */}}
{{- if and (not $node) (not (contains `"key":"node.kubernetes.io/` (toJson .spec.taints))) }}
{{- if include "neardns.allowsNode" (list (.metadata.labels | default dict) $allowed) }}{{ $node = dict "found" true "taints" .spec.taints }}{{ end }}
{{- end }}
{{- end }}
{{- toJson $node }}
{{- end }}
