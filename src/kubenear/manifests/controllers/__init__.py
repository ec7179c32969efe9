"""What Kubernetes' controllers do with each workload kind: one `Controller` for each, listed in `registry`."""
