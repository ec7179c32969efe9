"""Holding another scheduler's bindings against the engine."""
