crd: ../config/crd/bases/shop.example.com_orders.yaml
steps:
  - between: [v1, v2]
    rules:
      - move: {from: spec.item, to: spec.product}
