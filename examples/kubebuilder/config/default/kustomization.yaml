namespace: shop-system
namePrefix: shop-

resources:
# In place of ../crd and ../webhook. The pods install the CRDs, once that is safe.
- ../crdbridge/kustomize
- ../manager
