"""The stage and the messages of max-distance, which NetworkTopology's two filters share."""

from kubenear.engine.framework.checks import Stage, StageRole

MAX_DISTANCE = Stage("max-distance", "max-distance", StageRole.PINS, rank=4, field=("metadata", "annotations"))
NO_KNOWN_DISTANCE = "node(s) had no known topology distance"
TOO_FAR = "node(s) exceeded the pod's max topology distance"
