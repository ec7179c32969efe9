"""Which running pods to move, so that rules hold again, calls get shorter or a Pending workload fits."""
