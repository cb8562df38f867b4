# The conversion of rules.yaml, with two CEL expressions in each direction.
crd: crd.yaml
steps:
  - between: [v1, v2]
    rules:
      - move: {from: spec.cronSpec, to: spec.schedule, up: self.trim(), down: self.trim()}
      - move: {from: spec.retries, to: spec.policy.retries, up: "math.greatest(self, 0)", down: "math.greatest(self, 0)"}
      - duration: {from: "spec.jobs[].timeout", to: "spec.jobs[].timeoutSeconds"}
      - only: {path: [spec.timeZone, spec.priority, spec.suspend], in: v2}
