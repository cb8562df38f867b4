"""`convert`: manifests at another version, with no cluster."""
