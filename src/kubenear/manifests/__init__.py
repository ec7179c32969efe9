"""Kubernetes JSON and YAML to model values. This is the one layer that knows the API's field names."""
