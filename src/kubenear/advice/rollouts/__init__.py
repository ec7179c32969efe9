"""What the workload controllers, the scheduler and the kubelets do between them when a workload changes."""
