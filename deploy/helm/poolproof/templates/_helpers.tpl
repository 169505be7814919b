{{- define "poolproof.selector" -}}
app.kubernetes.io/name: poolproof
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "poolproof.labels" -}}
{{ include "poolproof.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root and an ending for the name. */}}
{{- define "poolproof.metadata" -}}
name: {{ (first .).Release.Name }}{{ last . }}
labels:
  {{- include "poolproof.labels" (first .) | nindent 2 }}
{{- end }}

{{- define "poolproof.namespaced" -}}
{{ include "poolproof.metadata" . }}
namespace: {{ (first .).Release.Namespace }}
{{- end }}

{{- define "poolproof.tlsSecret" -}}
{{ .Values.tls.secret | default (print .Release.Name "-tls") }}
{{- end }}

{{- define "poolproof.dnsNames" -}}
{{- $service := printf "%s.%s.svc" .Release.Name .Release.Namespace }}
{{- $replicas := printf "*.%s-replicas.%s.svc" .Release.Name .Release.Namespace }}
{{- concat (list $service $replicas "localhost") .Values.tls.dnsNames | toJson }}
{{- end }}

{{/* Not empty if the gate makes its own certificate. */}}
{{- define "poolproof.makesCertificate" -}}
{{ if not (or .Values.tls.secret .Values.tls.certManager .Values.webhook.url) }}true{{ end }}
{{- end }}

{{/* The agents' nodeSelector as JSON. Helm does not always drop a subchart's key that is set to null. */}}
{{- define "poolproof.gpuNodes" -}}
{{- $labels := dict }}
{{- range $key, $value := .Values.agent.nodeSelector }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $labels $key $value }}{{ end }}
{{- end }}
{{- toJson $labels }}
{{- end }}

{{- define "poolproof.replicas" -}}
{{ if kindIs "invalid" .Values.replicas }}{{ ternary 2 1 .Values.database }}{{ else }}{{ .Values.replicas }}{{ end }}
{{- end }}

{{/* Exempts the chart's own pods, by the image that it installs. */}}
{{- define "poolproof.ownPods" }}

[[system.workloads]]
namespace = {{ quote .Release.Namespace }}
service_accounts = [{{ quote .Release.Name }}, {{ print .Release.Name "-agent" | quote }}]
images = [{{ quote .Values.image.repository }}]
{{ end }}

{{- define "poolproof.webhookAnnotations" -}}
annotations:
  # Otherwise AKS changes the selectors, so that a namespace can label itself out of them.
  admissions.enforcer/disabled: "true"
  {{- if .Values.tls.certManager }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ .Release.Name }}
  {{- end }}
{{- end }}

{{/* Takes the root, the authority in base64, and the route. The gate fills in what this leaves out. */}}
{{- define "poolproof.hook" -}}
{{- $root := index . 0 -}}
admissionReviewVersions: [v1]
timeoutSeconds: {{ $root.Values.webhook.timeoutSeconds }}
clientConfig:
  {{- with index . 1 }}
  caBundle: {{ . }}
  {{- end }}
  {{- if $root.Values.webhook.url }}
  url: {{ $root.Values.webhook.url }}/v1/kubernetes/{{ index . 2 }}{{ with $root.Values.webhook.secret }}/{{ . }}{{ end }}
  {{- else }}
  service:
    name: {{ $root.Release.Name }}
    namespace: {{ $root.Release.Namespace }}
    port: 8470
    {{- if $root.Values.webhook.secret }}
    path: /v1/kubernetes/{{ index . 2 }}/{{ $root.Values.webhook.secret }}
    {{- end }}
  {{- end }}
{{- end }}

{{- define "poolproof.systemNamespaces" -}}
{{ append .Values.webhook.systemNamespaces .Release.Namespace | uniq | toJson }}
{{- end }}

{{/* The kubelet's reports and the removal of finalizers never wait for the gate. */}}
{{- define "poolproof.changes" -}}
request.operation != "UPDATE" || object.spec != oldObject.spec ||
object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({}) ||
object.metadata.?annotations.orValue({}) != oldObject.metadata.?annotations.orValue({})
{{- end }}

{{/* What must not happen unjudged. A new pod with no node is judged when it is bound. */}}
{{- define "poolproof.guarded" -}}
!(request.namespace in {{ include "poolproof.systemNamespaces" . }}) &&
(request.operation == "CONNECT" || request.kind.kind in ["Binding", "Pod"] &&
[request.kind.kind == "Binding" ? object.target.name : object.spec.?nodeName.orValue("")].all(node,
  {{- with .Values.webhook.nodesWithoutGpus }}
  (node == "" || !node.matches({{ printf "^(?:%s)$" . | toJson }})) &&
  {{- end }}
  (node != "" || request.operation == "UPDATE")))
{{- end }}

{{- define "poolproof.routes" -}}
- apiGroups: [""]
  apiVersions: [v1]
  operations: [CREATE]
  resources: [pods/binding, bindings]
- apiGroups: [""]
  apiVersions: [v1]
  operations: [CREATE, UPDATE]
  # Labels can be changed through the status too.
  resources: [pods, pods/ephemeralcontainers, pods/status]
- apiGroups: [""]
  apiVersions: [v1]
  operations: [CONNECT]
  resources: [pods/exec, pods/attach]
{{- end }}

{{- define "poolproof.image" -}}
{{ required "set image.repository" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* The gate's Services must not select these. */}}
{{- define "poolproof.agentSelector" -}}
app.kubernetes.io/name: poolproof-agent
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{/* Without a volume the gate would stay Pending, while Helm says `deployed`. `helm template` looks nothing up. */}}
{{- define "poolproof.checkStorage" -}}
{{- if and (not .Values.store.storageClass) (lookup "v1" "Namespace" "" "kube-system") }}
{{- $found := lookup "v1" "PersistentVolumeClaim" .Release.Namespace (print "store-" .Release.Name "-0") }}
{{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items }}
{{- if eq (dig "annotations" "storageclass.kubernetes.io/is-default-class" "" .metadata) "true" }}{{ $found = true }}{{ end }}
{{- end }}
{{- range (lookup "v1" "PersistentVolume" "" "").items }}
{{- if not .spec.storageClassName }}{{ $found = true }}{{ end }}
{{- end }}
{{- if not $found }}
{{- fail "the gate needs a volume, and the cluster has no default StorageClass: set store.storageClass, or database" }}
{{- end }}
{{- end }}
{{- end }}
