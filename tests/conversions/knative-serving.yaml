crd: crd.yaml
steps:
  - between: [v1alpha1, v1beta1]
    rules:
      - key: {path: spec.deployments, fields: [name]}
      - key: {path: "spec.deployments[].resources", fields: [container]}

      # A deployment's schema has no place for storage.
      - under:
          paths: ["spec.resources[].limits", "spec.resources[].requests"]
          rules:
            - only: {path: [storage, ephemeral-storage], in: v1alpha1}

      # Each item of `resources` goes to the deployment that is named after its container.
      # First, every container gets a deployment.
      - fill: {path: spec.deployments, in: v1beta1, one_way: true, value: [], when: size(self.resources) > 0}
      - move:
          from: spec.deployments
          to: spec.deployments
          one_way: true
          up: >-
            self + object.spec.resources.map(r, r.?container).distinct()
              .filter(name, !self.exists(d, d.?name == name)).map(name, {?'name': name})
      # Then each such deployment gets an item for the container, and its amounts unless it has some.
      - under:
          paths: ["spec.deployments[]"]
          when: {up: "object.spec.resources.exists(r, r.?container == item.?name)"}
          rules:
            - fill: {path: resources, in: v1beta1, one_way: true, value: []}
            - move:
                from: resources
                to: resources
                one_way: true
                up: "self.exists(c, c.?container == item.?name) ? self : self + [{?'container': item.?name}]"
            - move:
                from: resources
                to: resources
                one_way: true
                up: >-
                  self.map(c, ([c] + object.spec.resources.filter(r, c.?container == item.?name && r.?container == item.?name))
                    .filter(r, r.?limits.orValue({}) != {} || r.?requests.orValue({}) != {}).first().orValue(c))
      - only: {path: spec.resources, in: v1alpha1}

      # A gateway moves if it has a selector, and `ingress` is there and lacks it. Otherwise it is left behind.
      - move:
          from: spec.knative-ingress-gateway
          to: spec.ingress.istio.knative-ingress-gateway
          one_way: true
          on_conflict: keep
          when: &movable has(self.selector) && has(object.spec.ingress)
      - move:
          from: spec.cluster-local-gateway
          to: spec.ingress.istio.knative-local-gateway
          one_way: true
          on_conflict: keep
          when: *movable
      - only: {path: [spec.knative-ingress-gateway, spec.cluster-local-gateway], in: v1alpha1}

      - only:
          in: v1beta1
          path:
            - spec.services
            - spec.ingress.istio.knative-ingress-gateway.servers
            - spec.ingress.istio.knative-local-gateway.servers
