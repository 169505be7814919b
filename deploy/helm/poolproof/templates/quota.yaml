# Some clusters, such as GKE's, allow these priorities outside kube-system only under a quota.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "poolproof.namespaced" (list . "-critical-pods") | nindent 2 }}
spec:
  hard: {pods: "100000"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
