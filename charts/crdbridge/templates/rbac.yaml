{{- $name := include "crdbridge.name" . }}
{{- $clusterName := printf "crdbridge:%s:%s" .Release.Namespace $name }}
{{- $crds := include "crdbridge.crdNames" . | fromJsonArray }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "crdbridge.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "crdbridge.metadata" . | nindent 2 }}
rules:
  {{- if not .Values.certManager.enabled }}
  # With resourceNames, `create` admits a server-side apply of that name and no POST.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-tls]
    verbs: [get, list, watch, create, patch, update]
  {{- end }}
  # Each replica's Lease has a random name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- if include "crdbridge.admits" . }}
  # The namespace owns the webhook configuration, which takes its uid. A Role reaches no other namespace.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "crdbridge.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $name }}
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  labels: {{- include "crdbridge.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: {{ toJson $crds }}
  {{- if eq .Values.crds.mode "observe" }}
    verbs: [get, list, watch]
  # Crossplane copies an XRD's spec.conversion to its CRDs.
  - apiGroups: [apiextensions.crossplane.io]
    resources: [compositeresourcedefinitions]
    resourceNames: {{ toJson $crds }}
    verbs: [get, patch]
  {{- else }}
    verbs: [get, list, watch, patch, update{{ if eq .Values.crds.mode "apply" }}, create{{ end }}]
  {{- end }}
  {{- if .Values.migrate.enabled }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions/status]
    resourceNames: {{ toJson $crds }}
    verbs: [patch]
  {{- end }}
  {{- if include "crdbridge.admits" . }}
  # Whoever may edit it can widen it to any resource. Some clusters ask for `delete` to set an owner.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ include "crdbridge.webhookConfiguration" . }}]
    verbs: [get, list, watch, patch, delete]
  {{- end }}
  # What names a version that a release withdraws.
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
      - validatingwebhookconfigurations
      - mutatingwebhookconfigurations
    verbs: [list]
  - apiGroups: [autoscaling, autoscaling.k8s.io, keda.sh]
    resources: [horizontalpodautoscalers, verticalpodautoscalers, scaledobjects]
    verbs: [list]
  {{- range $crds }}
  {{- $parts := splitn "." 2 . }}
  - apiGroups: [{{ quote $parts._1 }}]
    resources: [{{ quote $parts._0 }}]
    verbs: [get, list{{ if $.Values.migrate.enabled }}, patch{{ end }}]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  labels: {{- include "crdbridge.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $clusterName }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $name }}
    namespace: {{ .Release.Namespace | quote }}
