"""The cluster's state and its indexes: the only thing that a decision changes."""
