{{- if not .Values.webhook.url }}
# `poolproof check --cluster` asks the gate as this account. Bind the Role to whoever may see every verdict.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "poolproof.namespaced" (list . "-viewer") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "poolproof.namespaced" (list . "-viewer") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - {apiGroups: [""], resources: [services/proxy], resourceNames: ["https:{{ .Release.Name }}:https"], verbs: [get, create]}
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [{{ .Release.Name }}-viewer], verbs: [create]}
{{- end }}
