resources:
- bases/shop.example.com_orders.yaml
