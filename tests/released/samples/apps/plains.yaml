crd: plain-crd.json
steps:
  - between: [v1, v2]
    rules:
      - move: {from: spec.a, to: spec.b}
