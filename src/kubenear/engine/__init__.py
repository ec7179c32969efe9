"""The cluster as arrays, and the decisions made on it. Nothing here does I/O."""
