"""Reviewing a change: the cluster is simulated with the files and without them, and the two results compared."""
