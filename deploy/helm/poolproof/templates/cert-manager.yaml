{{- if .Values.tls.certManager }}
# The authority outlives the certificate, so that a renewal never leaves the API server distrusting it.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "poolproof.namespaced" (list . "-root") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "poolproof.namespaced" (list . "-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: poolproof
  duration: 87600h
  secretName: {{ .Release.Name }}-ca
  issuerRef: {name: {{ .Release.Name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "poolproof.namespaced" (list . "") | nindent 2 }}
spec:
  ca: {secretName: {{ .Release.Name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "poolproof.namespaced" (list . "") | nindent 2 }}
spec:
  dnsNames: {{ include "poolproof.dnsNames" . }}
  ipAddresses: {{ toJson .Values.tls.ipAddresses }}
  secretName: {{ include "poolproof.tlsSecret" . }}
  issuerRef: {name: {{ .Release.Name }}}
{{- end }}
