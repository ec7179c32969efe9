"""What the scheduler and the extender have in common as processes: the listener, the log and the live matrix."""
