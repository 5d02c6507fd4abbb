{{- /* Behind kube-dns, our resolver may be the cluster's only DNS. Its own ServiceAccount may list EndpointSlices. */}}
{{- if and .Values.enabled .Values.resolver.behindKubeDns }}
{{- $facts := include "neardns.facts" . | fromJson }}
apiVersion: batch/v1
kind: Job
{{ include "neardns.metadata" (dict "root" . "name" (print $facts.name "-check-coredns") "namespace" $facts.namespace) }}
  {{- include "neardns.hookAnnotations" "pre-delete" | nindent 2 }}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    {{- include "neardns.podMetadata" (dict "root" .) | nindent 4 }}
    spec:
      serviceAccountName: {{ $facts.resolver }}
      dnsPolicy: Default
      {{- include "neardns.hookPod" . | nindent 6 }}
      containers:
        - name: check
          {{- include "neardns.hookContainer" . | nindent 10 }}
          command: [node, --input-type=module, --eval, {{ .Files.Get "files/check-coredns.mjs" | toJson }}]
          args: {{ list $facts.namespace $facts.kubeDns.name $facts.resolver | toJson }}
          env:
            - {name: NODE_EXTRA_CA_CERTS, value: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt}
{{- end }}
