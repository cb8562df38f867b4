"""The starting project that `crdbridge init` writes."""
