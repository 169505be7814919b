{{- $authority := .Values.tls.caBundle | b64enc }}
{{- if and .Values.tls.secret (not .Values.tls.certManager) (not $authority) }}
{{- fail "tls.secret needs tls.caBundle" }}
{{- end }}
{{- if and .Values.webhook.url (not (or $authority .Values.tls.certManager)) }}
{{- /* A gate outside the cluster gets its certificate from here. An upgrade keeps it, but a render cannot. */}}
{{- if not (lookup "v1" "Namespace" "" "kube-system") }}{{ fail "with `helm template`, webhook.url needs tls.caBundle" }}{{ end }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (include "poolproof.tlsSecret" .)).data }}
{{- if not $data }}
{{- $ca := genCA "poolproof" 3650 }}
{{- $leaf := genSignedCert "poolproof gate" .Values.tls.ipAddresses (include "poolproof.dnsNames" . | fromJsonArray) 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) }}
{{- end }}
{{- $authority = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "poolproof.namespaced" (list . "-tls") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
---
{{- end }}
{{- with $authority }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "poolproof.namespaced" (list $ "-authority") | nindent 2 }}
data:
  ca.crt: {{ b64dec . | quote }}
---
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "poolproof.metadata" (list . "") | nindent 2 }}
  {{- include "poolproof.webhookAnnotations" . | nindent 2 }}
webhooks:
  - name: placement.gate.poolproof
    {{- include "poolproof.hook" (list . $authority "validate") | nindent 4 }}
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    sideEffects: NoneOnDryRun
    # A Binding has no labels, so an objectSelector would turn this off.
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ include "poolproof.systemNamespaces" . }}
    rules:
      {{- include "poolproof.routes" . | nindent 6 }}
    matchConditions:
      - name: changes
        expression: {{ include "poolproof.changes" . | toJson }}
      - name: guarded
        expression: {{ include "poolproof.guarded" . | toJson }}
  # The rest: system namespaces, nodes without GPUs, and warnings for what has no node yet.
  - name: advice.gate.poolproof
    {{- include "poolproof.hook" (list . $authority "validate") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    rules:
      {{- include "poolproof.routes" . | nindent 6 }}
      - apiGroups: [apps, batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, daemonsets, jobs, cronjobs]
    matchConditions:
      - name: changes
        expression: {{ include "poolproof.changes" . | toJson }}
      - name: unguarded
        expression: {{ printf "!(%s)" (include "poolproof.guarded" .) | toJson }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "poolproof.metadata" (list . "") | nindent 2 }}
  {{- include "poolproof.webhookAnnotations" . | nindent 2 }}
webhooks:
  - name: steering.gate.poolproof
    {{- include "poolproof.hook" (list . $authority "mutate") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ include "poolproof.systemNamespaces" . }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
