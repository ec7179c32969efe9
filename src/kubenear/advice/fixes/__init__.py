"""Changes that would let a pod in. Each is tried on the engine before it is offered."""
