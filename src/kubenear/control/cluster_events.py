"""The kinds of change that can let a waiting pod in."""

from enum import IntFlag


class ClusterEvent(IntFlag):
    NONE = 0
    NODE = 1
    MATRIX = 2
    STORAGE = 4
    DEPARTURE = 8
    """A pod has left a node or given up a nomination."""
    ARRIVAL = 16
    SELECTION = 32
    """A namespace, a Service or a controller."""
