# The installation's name, and its Service's. Empty means RELEASE-crdbridge. Keep it once installed.
name: ""

# The semantic version of your converters. Raise it with each change to them or to a CRD.
release: 0.0.0

image:
  # Required: an image built from crdbridge's Dockerfile, or one built on that.
  repository: ""
  # An empty tag means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Converters, rules files and CRDs by file name, mounted at /etc/crdbridge.
# A name that ends in .gz takes base64.
files: {}
# What to serve, as paths or modules in the image. Empty means /etc/crdbridge.
apps: []

crds:
  # apply: install and upgrade the CRDs. attach: write only their spec.conversion.
  # observe: another controller writes them, as Crossplane does for an XRD.
  mode: apply
  # For RBAC: the CRDs that the chart cannot read from `files`, being gzipped or in the image.
  names: []
  # Take over a CRD that names another webhook.
  adopt: false

migrate:
  # Rewrite stored objects after the storage version changes. This grants `patch` on them.
  enabled: true
  settle: 60s

admission:
  # Register the admission hook, which keeps carried values through an update that lacks them.
  # The pods may then edit one MutatingWebhookConfiguration, and so could widen it to any resource.
  enabled: true

# The hooks that fail an install, upgrade or rollback which is held back, and say why.
wait:
  enabled: true
  # Keep it below Helm's own --timeout.
  timeout: 4m

uninstall:
  # Before an uninstall, a hook takes the webhook out of the CRDs and stops serving the versions that need it.
  detach: true

# How many pods answer.
replicas: 2
# How long a stopping pod goes on answering. Its grace period is 35 s longer.
drainSeconds: 15
# Findings to waive, as ID or ID:PATH. They are meant for one release, so take them out of the next.
allow: []
# More flags for `crdbridge serve`.
extraArgs: []
# For the webhook's pods and the hooks' pods, which all load the converters.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# "::" for IPv6 or dual-stack pods.
host: 0.0.0.0
# Managed clusters' firewalls let the apiserver reach 10250. On EKS Fargate the kubelet has it: use 10260.
port: 10250
# Probes and metrics.
adminPort: 8080
# For an apiserver that cannot reach pod addresses. It needs free ports, a spare node and privileged pods.
hostNetwork: false
service:
  # What the CRDs name.
  port: 443

# As in a pod. The memory limit covers the default --max-body with 600 connections.
resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 1280Mi
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

certManager:
  # Have cert-manager issue the certificate and inject caBundle.
  enabled: false
  # An issuer that fills in ca.crt. Empty makes a CA for this installation.
  issuerRef: {}

# An HPA, from `replicas` up to maxReplicas.
autoscaling:
  enabled: false
  maxReplicas: 6
  cpuPercent: 80

# Lets in the two ports only. Each list holds NetworkPolicy peers, and empty means anyone.
networkPolicy:
  enabled: false
  webhookFrom: []
  metricsFrom: []

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}

# A PrometheusRule, which selects by the ServiceMonitor's labels.
alerts:
  enabled: false
  labels: {}
