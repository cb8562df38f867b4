# Every rule of a rules file, with every option.
crd: widget-crd.json
steps:
  - between: [v1, v2]
    rules:
      - move: {from: spec.cron, to: spec.timing.schedule}
      - move: {from: spec.paused, to: spec.state, values: {true: Paused, false: Running}}
      - move: {from: spec.oldImage, to: spec.image, one_way: true, on_conflict: keep}
      - move: {from: spec.tier, to: 'metadata.labels["example.com/tier"]'}
      - move: {from: spec.pools.*.size, to: spec.pools.*.replicas}
      - move: {from: "spec.route(.routes[])*.to", to: "spec.route(.routes[])*.receiver"}
      - duration: {from: spec.grace, to: spec.graceMinutes, unit: m}
      - duration: {from: "spec.jobs[].timeout", to: "spec.jobs[].seconds"}
      - split: {from: spec.address, into: [spec.host, spec.port], sep: ":", absent: "*"}
      - fill: {path: spec.mode, in: v2, value: Fast}
      - only: {path: spec.zone, in: v2}
      - only: {path: spec.legacy, in: v1}
      - only: {path: spec.scratch, in: v1, carry: false}
      - key: {path: spec.mounts, fields: [path]}
---
crd: plain-crd.json
carry: false
steps:
  - between: [v1, v2]
    rules:
      - move: {from: spec.a, to: spec.b}
