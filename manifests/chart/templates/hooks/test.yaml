{{- if and .Values.enabled (not .Values.teardown) }}
{{- $facts := include "neardns.facts" . | fromJson }}
{{- /* The comparison asks for the cluster's records, which these accounts may list. */}}
{{- $account := get (dict "resolver" $facts.resolver "embedded" $facts.name) .Values.clusterDNS }}
{{- $settings := dict "domain" .Values.clusterDomain "addresses" .Values.agent.clusterListen "ignored" (.Values.hooks.compareIgnore | default list) }}
apiVersion: v1
kind: Pod
{{ include "neardns.metadata" (dict "root" . "name" (print $facts.name "-test") "namespace" $facts.namespace) }}
  annotations:
    helm.sh/hook: test
    # `helm test --logs` reads the pod after it has ended.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  automountServiceAccountToken: {{ not (empty $account) }}
  {{- include "neardns.fields" (dict "serviceAccountName" $account) | trim | nindent 2 }}
  dnsPolicy: Default
  {{- include "neardns.hookPod" . | nindent 2 }}
  containers:
    - name: test
      {{- include "neardns.image" . | nindent 6 }}
      resources: {{ toJson .Values.hooks.resources }}
      command: [node, --input-type=module, --eval, {{ .Files.Get "files/test.mjs" | toJson }}]
      args: [{{ toJson $settings | toJson }}]
      # The log is read through a pipe, where the report would not be wrapped.
      env: [{name: COLUMNS, value: "80"}]
      securityContext:
        # Only root may open the agent's admin socket.
        runAsUser: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        seccompProfile: {type: RuntimeDefault}
        capabilities:
          drop: [ALL]
      volumeMounts:
        - {name: state, mountPath: /var/lib/neardns, readOnly: true}
        {{- if .Values.clusterCorefile.follow }}
        {{- include "neardns.corefileMounts" . | trim | nindent 8 }}
        {{- end }}
  volumes:
    - name: state
      hostPath: {path: /var/lib/neardns, type: DirectoryOrCreate}
    {{- if .Values.clusterCorefile.follow }}
    {{- include "neardns.corefileVolumes" $facts.corefile.mounts | trim | nindent 4 }}
    {{- end }}
{{- end }}
