"""What declared calls cost, and how pending pods that are joined by calls are placed together."""
