"""Mistakes in manifests that bear on placement."""
