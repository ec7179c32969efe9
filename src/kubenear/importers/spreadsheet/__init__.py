"""CSV in three shapes: a table of hosts, a list of pairs, or a square matrix."""
