"""CRDs between apiextensions.k8s.io/v1beta1 and v1."""
