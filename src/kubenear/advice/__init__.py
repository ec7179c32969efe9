"""Questions put to the engine: why a pod waits and what would help, what is wrong in a manifest, and what if."""
