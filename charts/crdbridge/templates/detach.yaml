{{- if include "crdbridge.detaches" . }}
{{- $name := include "crdbridge.name" . }}
{{- $crds := include "crdbridge.crdNames" . | fromJsonArray }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "crdbridge.detachJob" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "crdbridge.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    # A failed Job stays, since its log holds the reason and the way to uninstall anyway.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  {{- $args := concat (list "detach") $crds (list "--unserve" (printf "--owner=%s/%s" .Release.Namespace $name)) }}
  {{- range .Values.apps | default (list "/etc/crdbridge") }}{{ $args = append $args (printf "--app=%s" .) }}{{ end }}
  {{- $args = append $args (printf "--settle=%s" .Values.migrate.settle) }}
  {{- $context := pick . "Values" "Release" "Chart" "Capabilities" }}
  {{- include "crdbridge.hookSpec" (merge (dict "component" "detach" "args" $args) $context) | nindent 2 }}
{{- if not .Values.migrate.enabled }}
{{- /* With `migrate` the account has these rights already. Without, it has them only while the hook runs. */}}
{{- $role := printf "crdbridge:%s:%s:detach" .Release.Namespace $name }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels: {{- include "crdbridge.labels" . | nindent 4 }}
  annotations: {{ toJson $hook }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions/status]
    resourceNames: {{ toJson $crds }}
    verbs: [patch]
  {{- range $crds }}
  {{- $parts := splitn "." 2 . }}
  - apiGroups: [{{ quote $parts._1 }}]
    resources: [{{ quote $parts._0 }}]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels: {{- include "crdbridge.labels" . | nindent 4 }}
  annotations: {{ toJson $hook }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $name }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- end }}
