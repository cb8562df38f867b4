{{- if .Values.files }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "crdbridge.configMap" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "crdbridge.labels" . | nindent 4 }}
  # The old ReplicaSet needs its own files for as long as a rollout lasts.
  annotations:
    argocd.argoproj.io/sync-options: PruneLast=true
    {{- /* Helm 3 cannot roll back to a resource that it kept (helm/helm#8228). */}}
    {{- if not (hasPrefix "v3" .Capabilities.HelmVersion.Version) }}
    helm.sh/resource-policy: keep
    {{- end }}
immutable: true
{{- include "crdbridge.fileData" . }}
{{- if and (hasPrefix "v3" .Capabilities.HelmVersion.Version) (lookup "v1" "ServiceAccount" .Release.Namespace "") }}
---
# An upgrade that fails its check leaves this ConfigMap too. So a rollback deletes it, and then creates it again.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "crdbridge.configMap" . }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- end }}
