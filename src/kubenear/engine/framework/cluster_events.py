"""The kinds of change after which a pod that got no node is worth trying again."""

from enum import IntFlag


class ClusterEvent(IntFlag):
    NONE = 0
    NODE = 1
    """A node has come, gone or changed. A plugin lists this only if it can lift an outright rejection."""
    MATRIX = 2
    STORAGE = 4
    POD_DEPARTURE = 8
    """A pod has left a node or given up a nomination."""
    POD_ARRIVAL = 16
    """A pod has got a node or a nomination."""
    SELECTOR = 32
    """A namespace, a Service or a controller has changed, and so perhaps which pods a term or a constraint selects."""
    GROUP = 64
    """A group's spec has come, gone or changed."""
    DEVICES = 128
    """A ResourceClaim, a ResourceSlice, a DeviceClass or a DeviceTaintRule has changed."""
