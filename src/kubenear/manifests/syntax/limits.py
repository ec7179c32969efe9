"""What the reader refuses to go beyond. Each is far above a cluster of 50,000 nodes and 1,500,000 pods."""

MOST_BYTES = 16 << 30
"""In one file or on standard input."""

MOST_DEPTH = 500
MOST_LIST_DEPTH = 10
"""Of Lists within Lists."""

ALIAS_ALLOWANCE = 1_000_000
ALIAS_FACTOR = 1000
"""A YAML document may expand to the allowance, plus this many values for each one written."""

MOST_PODS = 10_000_000
"""That all the workloads together may expand to."""
