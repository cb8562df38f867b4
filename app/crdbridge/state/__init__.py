"""What is true of one CRD in a cluster. "In use" and "alive" are defined here, and nowhere else."""
