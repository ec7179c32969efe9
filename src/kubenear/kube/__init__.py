"""Talking to an API server: credentials, lists, watches and writes."""
