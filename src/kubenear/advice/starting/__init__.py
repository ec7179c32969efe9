"""Whether a pod that has a node would start there. No scheduler checks any of this."""
