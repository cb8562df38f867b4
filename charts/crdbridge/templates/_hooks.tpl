{{- /* What the hooks' Jobs share. It takes the chart's context, with `component` and `args` added. */ -}}
{{- define "crdbridge.hookSpec" -}}
backoffLimit: 0
template:
  metadata:
    labels:
      {{- include "crdbridge.labels" . | nindent 6 }}
      app.kubernetes.io/component: {{ .component }}
      {{- with .Values.podLabels }}{{ toYaml . | nindent 6 }}{{ end }}
    {{- with .Values.podAnnotations }}
    annotations: {{ toJson . }}
    {{- end }}
  spec:
    {{- include "crdbridge.pod" . | nindent 4 }}
    restartPolicy: Never
    {{- with (.Values.affinity | default dict).nodeAffinity }}
    affinity:
      nodeAffinity: {{ toJson . }}
    {{- end }}
    {{- with include "crdbridge.volumes" . | fromJsonArray }}
    volumes: {{ toJson . }}
    {{- end }}
    containers:
      - name: {{ .component }}
        {{- include "crdbridge.container" . | nindent 8 }}
        command: [crdbridge]
        args: {{ toJson .args }}
        {{- with include "crdbridge.volumeMounts" . | fromJsonArray }}
        volumeMounts: {{ toJson . }}
        {{- end }}
{{- end -}}

{{- /*
Empty for a plain `helm template`, whose hooks become ordinary objects. Only a cluster, or a GitOps tool that
has asked one, names kinds among the API versions.
*/ -}}
{{- define "crdbridge.runsHooks" -}}
{{- if .Capabilities.APIVersions.Has "batch/v1/Job" }}yes{{ end -}}
{{- end -}}

{{- /* Empty for no. `helm upgrade --reuse-values` from a chart that had no `uninstall` leaves that key out. */ -}}
{{- define "crdbridge.detaches" -}}
{{- if and (dig "detach" true (.Values.uninstall | default dict)) (ne .Values.crds.mode "observe") -}}
{{ include "crdbridge.runsHooks" . }}
{{- end -}}
{{- end -}}

{{- /* A Job's name is a label's value too, so it has at most 63 characters. */ -}}
{{- define "crdbridge.detachJob" -}}
{{ include "crdbridge.name" . | trunc 56 }}-detach
{{- end -}}
