{{- if .Values.wait.enabled }}
{{- $name := include "crdbridge.name" . }}
{{- $args := concat (list "wait") (include "crdbridge.args" . | fromYamlArray) (list (printf "--timeout=%s" .Values.wait.timeout)) }}
{{- $context := pick . "Values" "Release" "Chart" "Capabilities" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- if include "crdbridge.runsHooks" . }}
  name: {{ $name }}-wait
  {{- else }}
  # No apply can change a Job, so each release has its own.
  name: {{ trunc 49 $name }}-wait-{{ toJson (list .Values .Chart.Version) | sha256sum | trunc 8 }}
  {{- end }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "crdbridge.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    # A failed Job stays, since its log holds the reason.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
    # Argo CD would run a post-upgrade hook only once the pods are ready, and held ones never are.
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation,HookSucceeded
spec:
  {{- if not (include "crdbridge.runsHooks" .) }}
  ttlSecondsAfterFinished: 86400
  {{- end }}
  {{- include "crdbridge.hookSpec" (merge (dict "component" "wait" "args" $args) $context) | nindent 2 }}
{{- /* So would Helm with --wait. This hook needs the account, which only an earlier release can have made. */}}
{{- if and .Release.IsUpgrade (lookup "v1" "ServiceAccount" .Release.Namespace $name) }}
{{- $hook := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $files := printf "%s-next" $name }}
{{- range .Values.allow }}{{ $args = append $args (printf "--allow=%s" .) }}{{ end }}
{{- if .Values.files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $files }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "crdbridge.labels" . | nindent 4 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "-1") $hook | toJson }}
{{ include "crdbridge.fileData" . }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ trunc 57 $name }}-check
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "crdbridge.labels" . | nindent 4 }}
  annotations: {{ merge (dict "helm.sh/hook-output-log-policy" "hook-failed") $hook | toJson }}
spec:
  {{- include "crdbridge.hookSpec" (merge (dict "component" "check" "args" (append $args "--before") "configMap" $files) $context) | nindent 2 }}
{{- end }}
{{- end }}
