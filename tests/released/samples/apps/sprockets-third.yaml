crd: sprocket-third-crd.json
steps:
  - between: [v2, v3]
    rules:
      - duration: {from: spec.timeout, to: spec.seconds}
