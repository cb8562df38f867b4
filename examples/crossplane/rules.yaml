crd: xrd.yaml
steps:
  - between: [v1alpha1, v1]
    rules:
      - move: {from: spec.storageGB, to: spec.storage.gigabytes}
      - only: {path: spec.region, in: v1}
