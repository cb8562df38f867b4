# examples/crontab copied to /app in your own image, with the options that need no other operator.
release: 1.0.0
image:
  repository: crontab-converters
  tag: 1.0.0
apps: [/app/converters.py]
crds:
  names: [crontabs.example.com]
autoscaling:
  enabled: true
networkPolicy:
  enabled: true
  metricsFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
