"""Frozen values shared by every layer. They are validated once, by `manifests`, and trusted after that."""
