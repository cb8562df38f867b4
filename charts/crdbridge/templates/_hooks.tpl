{{- /* What the two hooks' pods share. */ -}}

{{- define "crdbridge.hookPod" -}}
{{ include "crdbridge.pod" . }}
restartPolicy: Never
{{- with (.Values.affinity | default dict).nodeAffinity }}
affinity:
  nodeAffinity: {{ toJson . }}
{{- end }}
{{- if .Values.files }}
volumes:
  - name: files
    configMap:
      name: {{ include "crdbridge.configMap" . }}
{{- end }}
{{- end -}}

{{- define "crdbridge.hookContainer" -}}
{{ include "crdbridge.container" . }}
command: [crdbridge]
{{- if .Values.files }}
volumeMounts:
  - {name: files, mountPath: /etc/crdbridge, readOnly: true}
{{- end }}
{{- end -}}

{{- /* Empty for no. `helm upgrade --reuse-values` from a chart that had no `uninstall` leaves that key out. */ -}}
{{- define "crdbridge.detaches" -}}
{{- if dig "detach" true (.Values.uninstall | default dict) }}yes{{ end -}}
{{- end -}}

{{- /* A Job's name is a label's value too, so it has at most 63 characters. */ -}}
{{- define "crdbridge.detachJob" -}}
{{ include "crdbridge.name" . | trunc 56 }}-detach
{{- end -}}
