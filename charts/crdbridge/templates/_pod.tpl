{{- /* What the webhook's pods and the hooks' pods share. */ -}}

{{- define "crdbridge.pod" -}}
serviceAccountName: {{ include "crdbridge.name" . | quote }}
# The kubelet's variables for a Service named crdbridge-... would be read as flags.
enableServiceLinks: false
securityContext: {{ toJson (.Values.podSecurityContext | default dict) }}
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "crdbridge.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources: {{ toJson (.Values.resources | default dict) }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- with .Values.extraEnv }}
env: {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "crdbridge.args" -}}
{{- range .Values.apps | default (list "/etc/crdbridge") -}}
- {{ quote . }}
{{ end -}}
- --name={{ include "crdbridge.name" . }}
- --namespace={{ .Release.Namespace }}
- --release={{ .Values.release }}
- --crds={{ .Values.crds.mode }}
{{- end -}}

{{- /* Each is a JSON list. */ -}}
{{- define "crdbridge.volumes" -}}
{{- $files := dict "name" "files" "configMap" (dict "name" (.configMap | default (include "crdbridge.configMap" .))) -}}
{{- concat (empty .Values.files | ternary list (list $files)) (.Values.extraVolumes | default list) | default list | toJson -}}
{{- end -}}

{{- define "crdbridge.volumeMounts" -}}
{{- $files := dict "name" "files" "mountPath" "/etc/crdbridge" "readOnly" true -}}
{{- concat (empty .Values.files | ternary list (list $files)) (.Values.extraVolumeMounts | default list) | default list | toJson -}}
{{- end -}}
