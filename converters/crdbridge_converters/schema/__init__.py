"""Schemas: paths, pruning, defaults, validation, CEL, and the comparison of two."""
