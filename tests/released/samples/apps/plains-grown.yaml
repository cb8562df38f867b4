# A later release of plains.yaml, in which v2 has gained spec.extra.
crd: plain-grown-crd.json
steps:
  - between: [v1, v2]
    rules:
      - move: {from: spec.a, to: spec.b}
