"""One pod's decision: filter, score and preempt."""
