# The gate writes these for `kubectl get gpupools`, and reads nothing from them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpupools.gate.poolproof
spec:
  group: gate.poolproof
  scope: Cluster
  names: {kind: GpuPool, plural: gpupools, singular: gpupool}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Posture, type: string, jsonPath: .status.posture}
        - {name: Class, type: string, jsonPath: .status.class}
        - {name: Open, type: integer, jsonPath: .status.openNodes}
        - {name: Nodes, type: integer, jsonPath: .status.nodes}
        - {name: Expires next, type: string, jsonPath: .status.expiresNext}
        - {name: At, type: string, jsonPath: .status.expiresAt}
        - {name: Mode, type: string, jsonPath: .status.mode, priority: 1}
        - {name: Denied by, type: string, jsonPath: .status.deniedBy, priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status:
              type: object
              properties:
                class: {type: string, description: The highest class that the pool is for.}
                mode: {type: string}
                posture: {type: string}
                nodes: {type: integer}
                openNodes: {type: integer, description: The nodes that are open to that class.}
                deniedBy: {type: array, items: {type: string}, description: The rules that deny the pool or any of its nodes.}
                expiresNext: {type: string, description: The first thing that a person must renew.}
                expiresAt: {type: string}
                warnings: {type: array, items: {type: string}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-pools
  labels:
    {{- include "poolproof.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [gate.poolproof], resources: [gpupools], verbs: [get, list, watch]}
