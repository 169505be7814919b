apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "poolproof.namespaced" (list . "") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "poolproof.metadata" (list . "") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces, pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list, watch]}
  - {apiGroups: [gate.poolproof], resources: [gpupools], verbs: [list, create, update, delete]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [{{ .Release.Name }}]
    verbs: [get{{ if or (include "poolproof.makesCertificate" .) (not (or .Values.webhook.url .Values.webhook.secret)) }}, patch{{ end }}]
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates], verbs: [get]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  {{- if .Values.kueue }}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads, admissionchecks, resourceflavors], verbs: [get, list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads/status, admissionchecks/status], verbs: [patch]}
  {{- end }}
  {{- if .Values.mayEvict }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "poolproof.namespaced" (list . "") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  {{- if not .Values.webhook.url }}
  # RBAC cannot limit `create` to some names.
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ .Release.Name }}-authority], verbs: [get, update]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ .Release.Name }}-tls, {{ .Release.Name }}-webhook], verbs: [get, update]}
  {{- end }}
  {{- if .Values.openshift }}
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [nonroot-v2], verbs: [use]}
  {{- end }}
{{- range $kind, $metadata := dict "ClusterRole" "poolproof.metadata" "Role" "poolproof.namespaced" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include $metadata (list $ "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $.Release.Name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}, namespace: {{ $.Release.Namespace }}}
{{- end }}
---
# RBAC cannot limit a patch to some labels, so this does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "poolproof.metadata" (list . "-own-labels") | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
    - name: gate
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ .Release.Name }}"
  variables:
    - {name: old, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: new, expression: "object.metadata.?labels.orValue({})"}
  validations:
    - message: the gate may change only its own labels
      expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?annotations.orValue({}) == oldObject.metadata.?annotations.orValue({}) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]) &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
        [variables.old, variables.new].all(labels, labels.all(key,
          key.startsWith("poolproof.node-restriction.kubernetes.io/") ||
          (key in variables.old && key in variables.new && variables.old[key] == variables.new[key])))
    - message: the gate may change only its own condition
      expression: >-
        [dyn(object.status), dyn(oldObject.status)].all(status, status.all(key, key == "conditions" ||
          (key in dyn(object.status) && key in dyn(oldObject.status) && dyn(object.status)[key] == dyn(oldObject.status)[key]))) &&
        object.status.?conditions.orValue([]).filter(one, one.type != "PoolproofClosed") ==
          oldObject.status.?conditions.orValue([]).filter(one, one.type != "PoolproofClosed")
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "poolproof.metadata" (list . "-own-labels") | nindent 2 }}
spec:
  policyName: {{ .Release.Name }}-own-labels
  validationActions: [Deny]
