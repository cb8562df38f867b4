{{- define "crdbridge.name" -}}
{{- $chart := lower .Chart.Name -}}
{{- $derived := contains $chart .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $chart) -}}
{{- $name := .Values.name | default (replace "." "-" $derived) -}}
{{- /* A Service's name, with room for the hook's suffix. */ -}}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,56}[a-z0-9])?$" $name) -}}
{{- fail (printf "%q cannot name the installation: set `name` to at most 58 lower-case letters, digits and hyphens, starting with a letter" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "crdbridge.labels" -}}
app.kubernetes.io/name: crdbridge
crdbridge/name: {{ include "crdbridge.name" . | quote }}
{{- end -}}

{{- define "crdbridge.selector" -}}
{{ include "crdbridge.labels" . }}
app.kubernetes.io/component: webhook
{{- end -}}

{{- define "crdbridge.metadata" -}}
name: {{ include "crdbridge.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "crdbridge.labels" . | nindent 2 }}
{{- end -}}

{{- define "crdbridge.webhookConfiguration" -}}
crdbridge.{{ .Release.Namespace }}.{{ include "crdbridge.name" . }}
{{- end -}}

{{- /* Empty for no. `helm upgrade --reuse-values` from a chart that had no `admission` leaves that key out. */ -}}
{{- define "crdbridge.admits" -}}
{{- if dig "enabled" true (.Values.admission | default dict) }}yes{{ end -}}
{{- end -}}
