"""The extender: its core, joined to kube-scheduler's calls and to an API server."""
