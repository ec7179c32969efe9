"""The ways in which a user of a kubeconfig proves who it is."""
