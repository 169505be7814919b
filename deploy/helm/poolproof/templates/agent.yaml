{{- if .Values.agent.enabled }}
{{- $agent := .Values.agent }}
{{- $subject := dict "kind" "ServiceAccount" "name" (print .Release.Name "-agent") "namespace" .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "poolproof.namespaced" (list . "-agent") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "poolproof.metadata" (list . "-agent") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  {{- if .Values.openshift }}
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "poolproof.metadata" (list . "-agent") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name }}-agent}
subjects: [{{ toJson $subject }}]
{{- /* `helm template` looks nothing up, and then the namespace is taken to be there. */}}
{{- if or (lookup "v1" "Namespace" "" $agent.pluginNamespace) (not (lookup "v1" "Namespace" "" "kube-system")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "poolproof.metadata" (list . "-agent") | nindent 2 }}
  namespace: {{ $agent.pluginNamespace }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "poolproof.metadata" (list . "-agent") | nindent 2 }}
  namespace: {{ $agent.pluginNamespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-agent}
subjects: [{{ toJson $subject }}]
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "poolproof.namespaced" (list . "-agent") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "poolproof.agentSelector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        {{- include "poolproof.agentSelector" . | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name }}-agent
      priorityClassName: {{ $agent.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ include "poolproof.gpuNodes" . }}
      tolerations: {{ toJson $agent.tolerations }}
      # The GPU Operator sets this label to another value while it replaces the driver.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              {{- range list "DoesNotExist" "In, values: ['true']" }}
              - matchExpressions:
                  - {key: nvidia.com/gpu.deploy.client, operator: {{ . }}}
                  {{- with $agent.nodeLabel }}
                  - {key: {{ quote . }}, operator: Exists}
                  {{- end }}
              {{- end }}
      # The driver shows each caller only the processes of its own PID namespace.
      hostPID: true
      # All that it must keep is on the disk at once.
      terminationGracePeriodSeconds: 5
      containers:
        - name: agent
          image: {{ include "poolproof.image" . }}
          args:
            - agent
            {{- if .Values.webhook.url }}
            - --gate={{ .Values.webhook.url }}
            {{- else if .Values.database }}
            - --gate=https://{{ .Release.Name }}.{{ .Release.Namespace }}.svc:8470
            {{- else }}
            {{- range until (int (include "poolproof.replicas" .)) }}
            - --gate=https://{{ $.Release.Name }}-{{ . }}.{{ $.Release.Name }}-replicas.{{ $.Release.Namespace }}.svc:{{ $.Values.port }}
            {{- end }}
            {{- end }}
            - --ca=/identity/ca.crt
            - --pod-token=/identity/token
            {{- if not (contains "--invitation" (join " " $agent.extraArgs)) }}
            - --invitation=/host{{ $agent.state }}/invitation
            {{- end }}
            - --root=/host
            - --state=/host{{ $agent.state }}
            - --scheduler=kubernetes
            - --plugin-namespace={{ $agent.pluginNamespace }}
            - --period={{ $agent.period }}
            - --clear={{ join "," $agent.clear }}
            {{- with $agent.attest }}
            - --attest={{ join "," . }}
            {{- end }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POOLPROOF_NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # For --dcgm=http://$(HOST_IP):9400/metrics in extraArgs.
            - name: HOST_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
          resources: {{ toJson $agent.resources }}
          securityContext: {privileged: true, runAsUser: 0}
          volumeMounts:
            # The GPU Operator mounts its driver later, and again at each upgrade.
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: state, mountPath: /host{{ $agent.state }}}
            - {name: identity, mountPath: /identity, readOnly: true}
      volumes:
        - name: host
          hostPath: {path: /}
        - name: state
          hostPath: {path: {{ $agent.state }}, type: DirectoryOrCreate}
        - name: identity
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: poolproof, expirationSeconds: 600}
              {{- if and .Values.tls.certManager (not .Values.tls.caBundle) }}
              - secret:
                  name: {{ include "poolproof.tlsSecret" . }}
                  items: [{key: ca.crt, path: ca.crt}]
              {{- else }}
              - configMap: {name: {{ .Release.Name }}-authority}
              {{- end }}
{{- end }}
