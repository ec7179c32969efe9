"""`rebalance --apply`."""
