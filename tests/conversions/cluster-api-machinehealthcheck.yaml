# v1alpha3 and v1alpha4 are not served, so they need no step.
crd: crd.yaml
steps:
  - between: [v1beta1, v1beta2]
    rules:
      - key: {path: spec.unhealthyConditions, fields: [type, status]}

      # Durations become seconds, and no more than an int32 holds.
      - under:
          paths: ["spec.unhealthyConditions[]"]
          rules:
            - fill: {path: timeout, in: v1beta1, value: 0s, one_way: true}
            - duration: {from: timeout, to: timeoutSeconds}
            - move: {from: timeoutSeconds, to: timeoutSeconds, up: &int32 "math.least(self, 2147483647)"}
      - move: {from: spec.unhealthyConditions, to: spec.checks.unhealthyNodeConditions}
      - duration: {from: spec.nodeStartupTimeout, to: spec.nodeStartupTimeoutSeconds}
      - move: {from: spec.nodeStartupTimeoutSeconds, to: spec.checks.nodeStartupTimeoutSeconds, up: *int32}

      - move: {from: spec.maxUnhealthy, to: spec.remediation.triggerIf.unhealthyLessThanOrEqualTo}
      - move: {from: spec.unhealthyRange, to: spec.remediation.triggerIf.unhealthyInRange}

      # The reference loses all but its apiVersion, kind and name. Its namespace is the object's own.
      - under:
          paths: [spec.remediationTemplate]
          rules:
            - fill: {path: namespace, in: v1beta1, expr: object.metadata.namespace}
            - only: {path: [namespace, uid, resourceVersion, fieldPath], in: v1beta1}
      - move: {from: spec.remediationTemplate, to: spec.remediation.templateRef}

      - move: {from: status.conditions, to: status.deprecated.v1beta1.conditions}
      - move: {from: status.v1beta2.conditions, to: status.conditions}

      # v1beta1 cannot tell 0 from absent. The Go webhook's annotation says which zeros are real.
      - under:
          paths: [status]
          rules:
            - fill: {path: expectedMachines, in: v1beta1, value: 0}
            - fill: {path: currentHealthy, in: v1beta1, value: 0}
            - fill: {path: remediationsAllowed, in: v1beta1, value: 0}
            - inherit:
                annotation: cluster.x-k8s.io/conversion-data
                in: v1beta2
                paths: [expectedMachines, currentHealthy, remediationsAllowed]
                when: self == 0
