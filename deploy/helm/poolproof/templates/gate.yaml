{{- if not .Values.webhook.url }}
{{- if and .Values.database (not .Values.servicesSecret) }}{{ fail "database needs a servicesSecret with POOLPROOF_DATABASE" }}{{ end }}
{{- if and .Values.agent.enabled (not .Values.signerSecret) }}{{ fail "agents need a signerSecret to enrol by" }}{{ end }}
{{- if not .Values.database }}{{ include "poolproof.checkStorage" . }}{{ end }}
{{- if not .Values.site.volume }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "poolproof.namespaced" (list . "-site") | nindent 2 }}
  {{- $paths := dict }}
  {{- range $path, $_ := .Values.site.files }}
  {{- $_ := set $paths (include "poolproof.fileKey" $path) $path }}
  {{- end }}
  annotations:
    poolproof/paths: {{ toJson $paths | quote }}
binaryData:
  {{- $_ := required "give the site: site.files with poolproof.toml, or site.volume" (get .Values.site.files "poolproof.toml") }}
  {{- range $path, $text := .Values.site.files }}
  {{- if contains "PRIVATE KEY" (b64dec $text) }}{{ fail (print $path " is a private key, which the site must not hold") }}{{ end }}
  {{- /* TOML cannot add a table to a list that is written inline. */}}
  {{- if and (eq $path "poolproof.toml") (contains "pools" (b64dec $text)) (not (regexMatch "(?m)^[^#]*workloads *=" (b64dec $text))) }}
  {{- $text = print (b64dec $text) (include "poolproof.ownPods" $) | b64enc }}
  {{- end }}
  {{ include "poolproof.fileKey" $path }}: {{ quote $text }}
  {{- end }}
---
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "poolproof.namespaced" (list . "-webhook") | nindent 2 }}
data:
  secret: {{ include "poolproof.webhookSecret" . | b64enc }}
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
      annotations:
        # The gate reads the secret when it starts.
        checksum/webhook-secret: {{ include "poolproof.webhookSecret" . | sha256sum }}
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
              {{- range $key, $value := .Values.agent.nodeSelector | default (dict "nvidia.com/gpu.present" "true") }}
              - matchExpressions:
                  - {key: {{ quote $key }}, operator: NotIn, values: [{{ quote $value }}]}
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
            {{- if .Values.site.volume }}
            - --site=/site
            {{- else }}
            - --site-config-map={{ .Release.Name }}-site
            {{- end }}
            {{- if not .Values.database }}
            - --store=/store/evidence
            {{- end }}
            - --listen=0.0.0.0:8470
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --webhook-secret=/webhook/secret
            {{- if .Values.signerSecret }}
            - --key=/signer/gate.key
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
            - {name: https, containerPort: 8470}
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
            {{- else }}
            - {name: site, mountPath: /tmp}
            {{- end }}
            {{- if not .Values.database }}
            - {name: store, mountPath: /store}
            {{- end }}
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: webhook, mountPath: /webhook, readOnly: true}
            {{- if .Values.signerSecret }}
            - {name: signer, mountPath: /signer, readOnly: true}
            {{- end }}
      volumes:
        - name: site
          {{- .Values.site.volume | default (dict "emptyDir" (dict "medium" "Memory")) | toYaml | nindent 10 }}
        - name: tls
          secret: {secretName: {{ include "poolproof.tlsSecret" . }}, defaultMode: 0440}
        - name: webhook
          secret: {secretName: {{ .Release.Name }}-webhook, defaultMode: 0440}
        {{- with .Values.signerSecret }}
        - name: signer
          secret: {secretName: {{ . }}, defaultMode: 0440}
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
    - {name: https, port: 8470}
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
