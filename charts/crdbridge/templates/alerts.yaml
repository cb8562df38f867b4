{{- if .Values.alerts.enabled }}
{{- $name := include "crdbridge.name" . }}
{{- $here := printf "namespace=%q,service=%q" .Release.Namespace $name }}
{{- $failures := printf "crdbridge_failures_total{%s}" $here }}
{{- $who := printf "%s/%s" .Release.Namespace $name }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (include "crdbridge.labels" . | fromYaml) .Values.alerts.labels | toJson }}
spec:
  groups:
    - name: crdbridge
      rules:
        - alert: CrdbridgeDown
          # An unready pod is still scraped. One whose image lacks crdbridge_ready counts as ready.
          expr: absent(up{ {{- $here -}} } == 1 unless on (instance) crdbridge_ready{ {{- $here -}} } == 0)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of {{ $who }} is ready, so its custom resources cannot be converted.
        - alert: CrdbridgeConversionsFailing
          # A series that is born with its first failure shows no increase.
          expr: >-
            sum by (namespace, service, group, kind) (
              increase({{ $failures }}[10m]) > 0
              or ({{ $failures }} > 0 unless {{ $failures }} offset 10m)
            )
          labels: {severity: warning}
          annotations:
            summary: Conversions of {{ "{{ $labels.kind }}" }} fail. The log of {{ $who }} names the objects.
        - alert: CrdbridgeCertificateExpiring
          expr: crdbridge_certificate_expiry_timestamp_seconds{ {{- $here -}} } - time() < 7 * 86400
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: A serving certificate of {{ $who }} was not renewed, and expires within 7 days.
        - alert: CrdbridgeCAExpiring
          expr: crdbridge_ca_expiry_timestamp_seconds{ {{- $here -}} } - time() < 30 * 86400
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The CA of {{ $who }} was not rotated, and expires within 30 days.
        - alert: CrdbridgeUpgradeHeld
          expr: max by (namespace, service, crd, reason) (crdbridge_held{ {{- $here -}} ,reason!="rollout"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: A change to {{ "{{ $labels.crd }}" }} is held back. The Events of {{ $who }} say how to clear it.
        - alert: CrdbridgeRolloutStalled
          expr: max by (namespace, service, crd) (crdbridge_held{ {{- $here -}} ,reason="rollout"}) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: A change to {{ "{{ $labels.crd }}" }} has waited 30 minutes for the rollout of {{ $who }}.
{{- end }}
