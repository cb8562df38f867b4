crd: sprocket-first-crd.json
steps:
  - between: [v1, v2]
    rules: []
  - between: [v2, v3]
    rules:
      - duration: {from: spec.timeout, to: spec.seconds}
  - between: [v3, v4]
    rules: []
