crd: crd.yaml
steps:
  - between: [v1beta1, v1beta2]
    rules:
      # v1beta1 requires these.
      - fill: {path: spec.peerASN, in: v1beta1, value: 0}
      - fill: {path: spec.peerAddress, in: v1beta1, value: ""}
      - fill: {path: "spec.nodeSelectors[].matchExpressions[].values", in: v1beta1, value: []}

      # Both versions get both timers, written as Go writes them.
      - fill: {path: spec.holdTime, in: v1beta1, value: 0s, one_way: true}
      - fill: {path: spec.holdTime, in: v1beta2, value: 0s, one_way: true}
      - duration: {from: spec.holdTime, to: spec.holdTime}
      - fill: {path: spec.keepaliveTime, in: v1beta1, value: 0s, one_way: true}
      - fill: {path: spec.keepaliveTime, in: v1beta2, value: 0s, one_way: true}
      - duration: {from: spec.keepaliveTime, to: spec.keepaliveTime}

      - only:
          in: v1beta2
          path:
            - spec.connectTime
            - spec.disableMP
            - spec.dualStackAddressFamily
            - spec.dynamicASN
            - spec.enableGracefulRestart
            - spec.interface
            - spec.passwordSecret
            - spec.vrf
