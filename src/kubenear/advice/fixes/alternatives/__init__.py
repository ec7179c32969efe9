"""Remedies that are not a patch, such as a new node or a higher priority. Each is tried on the cluster and undone."""
