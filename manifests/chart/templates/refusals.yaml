{{- /* This file renders nothing. It refuses the combinations of values that cannot work. */}}
{{- $facts := include "neardns.facts" . | fromJson }}
{{- if .Values.enabled }}
{{- $agent := .Values.agent }}
{{- $resolver := .Values.resolver }}
{{- $kubeDns := printf "%s/%s" .Values.kubeDns.namespace $facts.kubeDns.name }}

{{- if and $agent.holdKubeDnsIP (eq .Values.clusterDNS "coredns") }}
{{- fail "agent.holdKubeDnsIP needs another way to cluster DNS than the address it holds: set clusterDNS to resolver or embedded" }}
{{- end }}
{{- if and $agent.zones $agent.config }}
{{- fail "agent.zones adds to the shipped configuration, and agent.config replaces it: put all your zones in one of them" }}
{{- end }}
{{- $claimed := dict }}
{{- range $name := include "neardns.poolNames" . | fromJsonArray }}
{{- $pool := get $agent.pools $name }}
{{- $path := print "agent.pools." $name }}
{{- $labels := include "neardns.strings" (list $pool.nodeSelector) }}
{{- if hasKey $claimed $labels }}
{{- fail (printf "%s has the nodeSelector of the pool %s, so it would get no node: give each its own labels" $path (get $claimed $labels)) }}
{{- end }}
{{- $_ := set $claimed $labels $name }}
{{- range $key, $value := fromJson $labels }}
{{- if ne $value (get ($agent.nodeSelector | default dict) $key | default $value | toString) }}
{{- fail (printf "%s.nodeSelector wants another %s than agent.nodeSelector, which holds for every pool: remove one of them" $path $key) }}
{{- end }}
{{- end }}
{{- if and $pool.zones (or $pool.config $agent.config) }}
{{- fail (printf "%s.zones adds to the shipped configuration, and config replaces it: put the pool's whole file in %s.config" $path $path) }}
{{- end }}
{{- range $zone, $keys := $pool.zones }}
{{- if and (kindIs "invalid" $keys) (get ($agent.zones | default dict) $zone) }}
{{- fail (printf "%s.zones cannot remove %s, because the resolver serves agent.zones to every node: move the zone to the pools that want it" $path $zone) }}
{{- end }}
{{- end }}
{{- $room := sub 63 (len (print $facts.name "-pool--check")) }}
{{- if gt (len $name) $room }}
{{- fail (printf "%s has too long a name for the objects that bear it: use at most %d characters" $path $room) }}
{{- end }}
{{- end }}
{{- range $agent.nodeListen }}
{{- if has . $agent.clusterListen }}
{{- fail (printf "agent.nodeListen and agent.clusterListen both name %s: give each its own address" .) }}
{{- end }}
{{- end }}

{{- $strategy := include "neardns.strategy" $agent.updateStrategy | fromJson }}
{{- with $strategy.rollingUpdate }}
{{- $zero := list "0" "0%" }}
{{- if eq (has (.maxSurge | default 0 | toString) $zero) (has (dig "maxUnavailable" 1 . | toString) $zero) }}
{{- fail "agent.updateStrategy.rollingUpdate needs exactly one of maxSurge and maxUnavailable to be 0: for a surge, set maxUnavailable to 0" }}
{{- end }}
{{- end }}

{{- range $path, $labels := dict "commonLabels" .Values.commonLabels "agent.podLabels" $agent.podLabels "resolver.podLabels" $resolver.podLabels }}
{{- range $key, $_ := $labels }}
{{- if or (has $key (list "k8s-app" "neardns-pool")) (and (eq $key "app.kubernetes.io/name") (ne $path "agent.podLabels")) }}
{{- fail (printf "%s cannot set %s, by which Services, budgets and the commands find our pods: remove it" $path $key) }}
{{- end }}
{{- end }}
{{- end }}

{{- range $path, $value := dict "behindKubeDns" $resolver.behindKubeDns "clusterIP" $resolver.clusterIP "autoscaling.enabled" $resolver.autoscaling.enabled }}
{{- if and $value (not $facts.hasResolver) }}
{{- fail (printf "resolver.%s needs the resolver, which clusterDNS=%s leaves out: remove one of them" $path $.Values.clusterDNS) }}
{{- end }}
{{- end }}
{{- if and $resolver.autoscaling.enabled (gt (int $resolver.autoscaling.minReplicas) (int $resolver.autoscaling.maxReplicas)) }}
{{- fail "resolver.autoscaling.minReplicas is above maxReplicas: raise maxReplicas" }}
{{- end }}
{{- if and $resolver.behindKubeDns (not $facts.kubeDns.beside) }}
{{- fail (printf "resolver.behindKubeDns cannot work in %s, because %s selects pods of its own namespace only: set namespace=%s" $facts.namespace $kubeDns .Values.kubeDns.namespace) }}
{{- end }}
{{- if and $resolver.behindKubeDns (ne (toJson $facts.kubeDns.selector) `{"k8s-app":"kube-dns"}`) }}
{{- fail (printf "resolver.behindKubeDns cannot work, because %s selects %s and not k8s-app=kube-dns alone: use agent.holdKubeDnsIP" $kubeDns (toJson $facts.kubeDns.selector)) }}
{{- end }}

{{- $needsKubeDns := or $agent.holdKubeDnsIP (eq .Values.clusterDNS "coredns") $resolver.behindKubeDns $facts.asksCoreDns }}
{{- if and $needsKubeDns (not $facts.kubeDns.found) (not .Values.kubeDns.clusterIP) (lookup "v1" "Service" "default" "kubernetes") }}
{{- fail (printf "the cluster has no Service %s: set kubeDns.name and kubeDns.namespace" $kubeDns) }}
{{- end }}
{{- $isLost := and (not $facts.kubeDns.found) (not $facts.corefile.found) (not .Values.kubeDns.selector) (not .Values.kubeDns.clusterIP) }}
{{- if and $isLost .Values.clusterCorefile.follow (not $facts.ownCorefile) (not .Values.teardown) (lookup "v1" "Service" "default" "kubernetes") }}
{{- fail (printf "the cluster has no Service %s, so nothing would answer the names that are left to CoreDNS: set kubeDns.name and kubeDns.namespace, or clusterCorefile.follow=false if there is no CoreDNS" $kubeDns) }}
{{- end }}
{{- $isRetired := or $resolver.behindKubeDns $facts.ownCorefile (contains "NEARDNS_KUBE_DNS" (toJson $resolver.extraEnv)) }}
{{- if and $facts.corefile.isStopped .Values.clusterCorefile.follow (not $isRetired) (not .Values.teardown) }}
{{- fail "CoreDNS is scaled to zero, so nothing would answer the names that are left to it: scale it up, or set resolver.behindKubeDns to retire it" }}
{{- end }}
{{- if and $needsKubeDns (not $facts.kubeDns.address) }}
{{- fail (printf "pods in %s need the address of %s, and there is no cluster to ask: set kubeDns.clusterIP, or namespace=%s" $facts.namespace $kubeDns .Values.kubeDns.namespace) }}
{{- end }}
{{- if and $facts.kubeDns.hasSecond (not $facts.kubeDns.second) }}
{{- fail (printf "pods in %s need a second Service for the pods of %s: set kubeDns.secondClusterIP to a free Service address" $facts.namespace $kubeDns) }}
{{- end }}

{{- /* Our Services select pods by labels that no value can change. Helm itself refuses an object of the same name. */}}
{{- range $kind, $own := dict "DaemonSet" (list "k8s-app" "node-local-dns" $facts.name) "Deployment" (list "app.kubernetes.io/name" "node-local-dns-resolver" $facts.resolver) }}
{{- range (lookup "apps/v1" $kind $facts.namespace "").items }}
{{- $release := dig "annotations" "meta.helm.sh/release-name" "" .metadata }}
{{- $isThisRelease := and (eq $release $.Release.Name) (eq (dig "annotations" "meta.helm.sh/release-namespace" "" .metadata) $.Release.Namespace) }}
{{- $isNeardns := and (eq (get .spec.template.metadata.labels (first $own)) (index $own 1)) (has (first .spec.template.spec.containers).name (list "agent" "resolver")) }}
{{- if and $isNeardns (not $isThisRelease) (ne .metadata.name (last $own)) (not $.Values.teardown) }}
{{- fail (printf "%s already has neardns, as the %s %s%s, and a second release would share its Services: to give some nodes other settings, add agent.pools to that one" $facts.namespace $kind .metadata.name (ternary "" (print " of the release " $release) (eq $release ""))) }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Helm could take that DaemonSet over, but would keep its container beside ours. */}}
{{- range dig "spec" "template" "spec" "containers" list (lookup "apps/v1" "DaemonSet" "kube-system" "node-local-dns") }}
{{- if and (eq .name "node-cache") (not $.Values.teardown) }}
{{- fail "NodeLocal DNSCache is installed, and Helm cannot replace its DaemonSet: follow \"From NodeLocal DNSCache\" in docs/migrate.md" }}
{{- end }}
{{- end }}
{{- end }}
