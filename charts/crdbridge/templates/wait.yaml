{{- if .Values.wait.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "crdbridge.name" . }}-wait
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "crdbridge.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    # A failed Job stays, since its log holds the reason.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        {{- include "crdbridge.labels" . | nindent 8 }}
        app.kubernetes.io/component: wait
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "crdbridge.hookPod" . | nindent 6 }}
      containers:
        - name: wait
          {{- include "crdbridge.hookContainer" . | nindent 10 }}
          args:
            - wait
            {{- include "crdbridge.args" . | nindent 12 }}
            - --timeout={{ .Values.wait.timeout }}
{{- end }}
