# The values that the other two files leave at their defaults.
name: converters
release: v2.1.0
image: {repository: example.com/converters, tag: "2.1", pullPolicy: Always}
imagePullSecrets: [{name: pull}]
apps: [/app/converters.py]
crds: {mode: attach, names: [widgets.released.test], adopt: true}
migrate: {enabled: false, settle: 30s}
wait: {enabled: true, timeout: 2m}
replicas: 3
drainSeconds: 20
extraArgs: [--log-format=text]
host: "::"
port: 9443
adminPort: 9080
hostNetwork: true
service: {port: 8443}
resources: {requests: {cpu: 200m}, limits: {memory: 2Gi}}
podAnnotations: {team: a}
podLabels: {tier: b}
podSecurityContext: {runAsUser: 1234}
priorityClassName: high
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: []}}
certManager: {enabled: true, issuerRef: {name: company, kind: ClusterIssuer}}
networkPolicy: {enabled: true, webhookFrom: [{ipBlock: {cidr: 192.0.2.0/24}}]}
serviceMonitor: {enabled: true, labels: {release: monitoring}}
alerts: {enabled: true, labels: {release: monitoring}}
