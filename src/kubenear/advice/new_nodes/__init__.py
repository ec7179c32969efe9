"""Whether an autoscaler would add a node for a pod that fits none. The engine judges each node that might come."""
