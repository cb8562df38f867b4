{{- $name := include "crdbridge.name" . }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "crdbridge.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels: {{- include "crdbridge.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "crdbridge.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "crdbridge.pod" . | nindent 6 }}
      # The drain, then the 30 s that the apiserver allows a last review.
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 35 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "crdbridge.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: crdbridge
          {{- include "crdbridge.container" . | nindent 10 }}
          command: [crdbridge]
          args:
            - serve
            {{- include "crdbridge.args" . | nindent 12 }}
            - --service={{ .Release.Namespace }}/{{ $name }}:{{ int .Values.service.port }}
            - {{ printf "--host=%s" .Values.host | quote }}
            - --port={{ int .Values.port }}
            - --admin-port={{ int .Values.adminPort }}
            - --drain={{ int .Values.drainSeconds }}s
            - {{ .Values.migrate.enabled | ternary "--migrate" "--no-migrate" }}
            - --settle={{ .Values.migrate.settle }}
            {{- if not (include "crdbridge.admits" .) }}
            - --no-admission
            {{- end }}
            {{- range .Values.allow }}
            - {{ printf "--allow=%s" . | quote }}
            {{- end }}
            {{- if .Values.crds.adopt }}
            - --adopt
            {{- end }}
            {{- if .Values.certManager.enabled }}
            - --tls-cert=/etc/crdbridge-tls/tls.crt
            - --tls-key=/etc/crdbridge-tls/tls.key
            - --annotate=cert-manager.io/inject-ca-from={{ .Release.Namespace }}/{{ $name }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - name: webhook
              containerPort: {{ int .Values.port }}
            - name: admin
              containerPort: {{ int .Values.adminPort }}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          # Patient, since the probes share one interpreter with the converters.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 3
            timeoutSeconds: 10
      {{- $mounts := include "crdbridge.volumeMounts" . | fromJsonArray }}
      {{- $volumes := include "crdbridge.volumes" . | fromJsonArray }}
      {{- if .Values.certManager.enabled }}
      {{- $mounts = append $mounts (dict "name" "tls" "mountPath" "/etc/crdbridge-tls" "readOnly" true) }}
      {{- $volumes = append $volumes (dict "name" "tls" "secret" (dict "secretName" (printf "%s-issued" $name))) }}
      {{- end }}
      {{- with $mounts }}
          volumeMounts: {{ toJson . }}
      {{- end }}
      {{- with $volumes }}
      volumes: {{ toJson . }}
      {{- end }}
