"""The extender: the gatekeeper, joined to kube-scheduler's calls and to an API server."""
