"""Levels, domains and the distances between them."""
