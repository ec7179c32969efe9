"""One kube-scheduler plugin per module: its filter, its score, or both."""
