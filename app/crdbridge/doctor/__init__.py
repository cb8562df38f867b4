"""What is wrong with a cluster's conversions. It only reads, and only from the apiserver."""
