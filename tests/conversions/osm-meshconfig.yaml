crd: crd.yaml
steps:
  - between: [v1alpha1, v1alpha2]
    rules:
      - only:
          in: v1alpha2
          path:
            - spec.sidecar.cipherSuites
            - spec.sidecar.ecdhCurves
            - spec.sidecar.localProxyMode
            - spec.sidecar.tlsMaxProtocolVersion
            - spec.sidecar.tlsMinProtocolVersion
            - spec.traffic.networkInterfaceExclusionList
            - spec.traffic.outboundIPRangeInclusionList
