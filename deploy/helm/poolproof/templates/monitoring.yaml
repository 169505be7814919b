{{- if .Values.monitoring.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "poolproof.namespaced" (list . "-metrics") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "poolproof.namespaced" (list . "-metrics") | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ .Release.Name }}-metrics
type: kubernetes.io/service-account-token
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ include "poolproof.labels" . | fromYaml | merge (deepCopy .Values.monitoring.labels) | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "poolproof.selector" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      authorization:
        credentials: {name: {{ .Release.Name }}-metrics, key: token}
      tlsConfig:
        serverName: {{ .Release.Name }}.{{ .Release.Namespace }}.svc
        ca:
          {{- if and .Values.tls.certManager (not .Values.tls.caBundle) }}
          secret: {name: {{ include "poolproof.tlsSecret" . }}, key: ca.crt}
          {{- else }}
          configMap: {name: {{ .Release.Name }}-authority, key: ca.crt}
          {{- end }}
      # Both Services list each replica, and this one lists those that are not ready too.
      relabelings:
        - {action: keep, sourceLabels: [__meta_kubernetes_service_name], regex: {{ .Release.Name }}-replicas}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "poolproof.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  poolproof.json: {{ .Files.Get "dashboard.json" | toJson }}
{{- end }}
