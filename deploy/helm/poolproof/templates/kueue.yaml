{{- if .Values.kueue }}
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  {{- include "poolproof.metadata" (list . "") | nindent 2 }}
spec:
  controllerName: poolproof/gate
{{- end }}
