apiVersion: shop.example.com/v2
kind: Order
metadata:
  name: order-sample
spec:
  product: tea
