"""`dev`: a local control plane, with a webhook that follows edits."""
