apiVersion: v2
name: crdbridge
description: A conversion webhook that keeps its own certificates and carries CRDs through version changes
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.23.0-0"
