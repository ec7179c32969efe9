"""Reading a network from where it is kept. Each source becomes a `Fabric`, and that a matrix and node labels."""
