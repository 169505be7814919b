{{/* For a parent chart whose folder is the site. Takes the parent's root. */}}
{{- define "poolproof.siteOfChart" -}}
{{- $files := dict }}
{{- range $path, $_ := .Files.Glob "**" }}
{{- if not (regexMatch "(^|/)\\.|^(values.*\\.yaml|Chart\\.lock)$" $path) }}
{{- $_ := set $files $path ($.Files.Get $path | b64enc) }}
{{- end }}
{{- end }}
{{- include "poolproof.site" (list .Subcharts.poolproof $files) }}
{{- end }}

{{/* Takes the root, and the site's files in base64 by their paths. */}}
{{- define "poolproof.site" -}}
{{- $root := first . }}
{{- $files := last . | deepCopy }}
{{- range $path, $text := $files }}
{{- if contains "PRIVATE KEY" (b64dec $text) }}{{ fail (print $path " is a private key, which the site must not hold") }}{{ end }}
{{- end }}
{{- $config := get $files "poolproof.toml" | required "give the site: site.files with poolproof.toml, or site.volume" | b64dec }}
{{- if contains "pools" $config }}
{{- /* TOML cannot add a table to a list that is written inline. */}}
{{- if not (regexMatch "(?m)^[^#]*workloads *=" $config) }}
{{- $config = print $config (include "poolproof.ownPods" $root) }}
{{- end }}
{{- $config = replace (printf "verifier = %q" $root.Values.image.repository) (printf "verifier = %q" (include "poolproof.image" $root)) $config }}
{{- if not (regexMatch "(?m)^\\s*\\[?\\s*models\\s*[\\].=]" $config) }}
{{- $config = printf "%s\n[models]\nverifier = %q\n" $config (include "poolproof.image" $root) }}
{{- end }}
{{- end }}
{{- $text := set $files "poolproof.toml" (b64enc $config) | toJson }}
{{- /* `kubectl apply` keeps a copy of each object in an annotation of at most 256 KiB. */}}
{{- $parts := chunk 180 (regexFindAll "(?s).{1,1000}" $text -1) }}
{{- range $index, $part := $parts }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $root.Release.Name }}-site-{{ $index }}
  namespace: {{ $root.Release.Namespace }}
  labels:
    {{- include "poolproof.labels" $root | nindent 4 }}
    poolproof/site: {{ $root.Release.Name }}-site
data:
  {{- if not $index }}
  parts: {{ len $parts | quote }}
  sha256: {{ sha256sum $text | quote }}
  {{- end }}
  text: {{ join "" $part | toJson }}
{{- end }}
{{- with $root.Values.keys }}
{{- if or .gate .nodesCa }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $root.Values.signerSecret }}
  namespace: {{ $root.Release.Namespace }}
  annotations:
    # Helm reuses these values, so an upgrade would undo a rotation.
    helm.sh/hook: pre-install
data:
  gate.key: {{ required "keys.nodesCa needs keys.gate" .gate | b64enc }}
  {{- if $root.Values.agent.enabled }}
  nodes-ca.key: {{ required "agents need keys.nodesCa" .nodesCa | b64enc }}
  nodes-ca.pem: {{ get $files "keys/nodes-ca.pem" | required "the site has no keys/nodes-ca.pem" }}
  {{- with $root.Values.tpmRoots }}
  {{ . }}: {{ get $files (print "keys/" .) | required (print "the site has no keys/" .) }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
