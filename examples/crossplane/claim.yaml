apiVersion: platform.example.com/v1alpha1
kind: Database
metadata:
  name: orders
spec:
  storageGB: 20
  compositionRef: {name: small}
