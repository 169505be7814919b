{{- if not .Values.webhook.url }}
{{- if and .Values.database (not .Values.servicesSecret) }}{{ fail "database needs a servicesSecret with POOLPROOF_DATABASE" }}{{ end }}
{{- if and .Values.agent.enabled (not .Values.signerSecret) }}{{ fail "agents need a signerSecret to enrol by" }}{{ end }}
{{- if not .Values.database }}{{ include "poolproof.checkStorage" . }}{{ end }}
{{- if not (or .Values.site.volume .Values.site.fromParent) }}
{{- include "poolproof.site" (list . .Values.site.files) }}
{{- else if and .Values.site.volume .Values.keys.gate }}
{{- fail "with site.volume, make the signerSecret yourself" }}
{{- end }}
{{- with .Values.webhook.secret }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "poolproof.namespaced" (list $ "-webhook") | nindent 2 }}
data:
  secret: {{ b64enc . }}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "poolproof.namespaced" (list . "") | nindent 2 }}
spec:
  replicas: {{ include "poolproof.replicas" . }}
  podManagementPolicy: Parallel
  serviceName: {{ .Release.Name }}-replicas
  selector:
    matchLabels:
      {{- include "poolproof.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "poolproof.selector" . | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity:
        {{- if not .Values.allowOnGpuNodes }}
        # Root on a node could read the gate's keys, and with them pose as any other node.
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              {{- $away := list }}
              {{- range $key, $value := include "poolproof.gpuNodes" . | fromJson }}
              {{- $away = append $away (dict "key" $key "operator" "NotIn" "values" (list $value)) }}
              {{- end }}
              {{- with .Values.agent.nodeLabel }}{{ $away = append $away (dict "key" . "operator" "DoesNotExist") }}{{ end }}
              {{- range $away | default (list (dict "key" "nvidia.com/gpu.present" "operator" "NotIn" "values" (list "true"))) }}
              - matchExpressions:
                  - {{ toJson . }}
                  # A kubelet can remove the label above, but not this one.
                  - {key: poolproof.node-restriction.kubernetes.io/pool, operator: DoesNotExist}
              {{- end }}
        {{- end }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "poolproof.selector" . | nindent 20 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gate
          image: {{ include "poolproof.image" . }}
          args:
            - serve
            - --kubernetes
            - --release={{ .Release.Name }}
            {{- if .Values.site.volume }}
            - --site=/site
            {{- else }}
            - --site-config-map={{ .Release.Name }}-site
            {{- end }}
            {{- if not .Values.database }}
            - --store=/store/evidence
            {{- end }}
            - --listen=[::]:{{ .Values.port }}
            {{- if include "poolproof.makesCertificate" . }}
            - {{ concat (include "poolproof.dnsNames" . | fromJsonArray) .Values.tls.ipAddresses | join "," | print "--tls-name=" | quote }}
            {{- else }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
            {{- range $index, $_ := .Values.registrySecrets }}
            - --registry-auth=/registries/{{ $index }}/.dockerconfigjson
            {{- end }}
            {{- if .Values.kueue }}
            - --kueue
            {{- end }}
            {{- if .Values.signerSecret }}
            - --key=/signer/gate.key
            {{- end }}
            {{- if .Values.tokenSecret }}
            - --token-key=/token/token.key
            {{- end }}
            {{- if .Values.agent.enabled }}
            - --enrol-key=/signer/nodes-ca.key
            - --enrol-account={{ .Release.Namespace }}/{{ .Release.Name }}-agent
            {{- with .Values.tpmRoots }}
            - --tpm-roots=/signer/{{ . }}
            {{- end }}
            {{- end }}
          {{- with .Values.servicesSecret }}
          envFrom:
            - secretRef: {name: {{ . }}}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.port }}}
          # It listens only once the API server has given it the site.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 1800
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          # It goes on answering until the API server has stopped calling it.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- if .Values.site.volume }}
            - {name: site, mountPath: /site, readOnly: true}
            {{- end }}
            - {name: tmp, mountPath: /tmp}
            {{- if not .Values.database }}
            - {name: store, mountPath: /store}
            {{- end }}
            {{- if not (include "poolproof.makesCertificate" .) }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- range $index, $_ := .Values.registrySecrets }}
            - {name: registry-{{ $index }}, mountPath: /registries/{{ $index }}, readOnly: true}
            {{- end }}
            {{- if .Values.signerSecret }}
            - {name: signer, mountPath: /signer, readOnly: true}
            {{- end }}
            {{- if .Values.tokenSecret }}
            - {name: token, mountPath: /token, readOnly: true}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory}
        {{- with .Values.site.volume }}
        - name: site
          {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- if not (include "poolproof.makesCertificate" .) }}
        - name: tls
          secret: {secretName: {{ include "poolproof.tlsSecret" . }}, defaultMode: 0440}
        {{- end }}
        {{- range $index, $name := .Values.registrySecrets }}
        - name: registry-{{ $index }}
          secret: {secretName: {{ quote $name }}, defaultMode: 0440}
        {{- end }}
        {{- with .Values.signerSecret }}
        - name: signer
          secret: {secretName: {{ . }}, defaultMode: 0440}
        {{- end }}
        {{- with .Values.tokenSecret }}
        - name: token
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
  {{- if not .Values.database }}
  volumeClaimTemplates:
    - metadata: {name: store}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.store.storageClass }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.store.size }}}
  {{- end }}
{{- range $ending := list "" "-replicas" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "poolproof.namespaced" (list $ $ending) | nindent 2 }}
spec:
  {{- if $ending }}
  # Gives each replica a name, to send evidence to.
  clusterIP: None
  publishNotReadyAddresses: true
  {{- end }}
  selector:
    {{- include "poolproof.selector" $ | nindent 4 }}
  ports:
    - {name: https, port: 8470, targetPort: https}
{{- end }}
{{- with .Values.allowFrom }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "poolproof.namespaced" (list $ "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "poolproof.selector" $ | nindent 6 }}
  ingress:
    - from: {{ toJson . }}
    - from:
        - podSelector:
            matchLabels:
              {{- include "poolproof.agentSelector" $ | nindent 14 }}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "poolproof.namespaced" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "poolproof.selector" . | nindent 6 }}
{{- end }}
