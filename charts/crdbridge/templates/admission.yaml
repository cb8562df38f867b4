{{- if include "crdbridge.admits" . }}
{{- /*
The pods write its `webhooks`. It is part of the release, and they may not create it, so that it is gone
after any uninstall, and after a rollback to pods that do not answer it.
*/}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "crdbridge.webhookConfiguration" . }}
  labels: {{- include "crdbridge.labels" . | nindent 4 }}
{{- end }}
