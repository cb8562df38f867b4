"""CEL, the expression language of Kubernetes. Its library is large, so it is imported only when needed."""
