apiVersion: v1
kind: Namespace
metadata:
  name: system
# Your operator's Deployment follows, as Kubebuilder wrote it.
