"""The levels that clouds and other tools label nodes with, under short names."""

import re
from collections.abc import Mapping, Sequence

from kubenear.model.labels import HOSTNAME, REGION, ZONE

_FIXED = {
    "aws": tuple(f"topology.k8s.aws/network-node-layer-{layer}" for layer in (1, 2, 3)),
    "gce": tuple(f"cloud.google.com/gce-topology-{part}" for part in ("block", "subblock", "host")),
    "topograph": tuple(f"network.topology.nvidia.com/{part}" for part in ("core", "spine", "leaf")),
}
_TIER = re.compile(r"fabric\.topograph\.run/tier-([0-9]{1,3})")


def spelt_out(levels: Sequence[str], node_labels: Sequence[Mapping[str, str]]) -> Sequence[str]:
    """A short name that some node has as a label key is that key."""
    if len(levels) != 1 or (name := levels[0]) not in _FIXED or any(name in labels for labels in node_labels):
        return levels
    own = _FIXED[name]
    if name == "topograph":
        # From its version 1.0, it numbers as many tiers as there are, from the narrowest.
        tiers = filter(None, map(_TIER.fullmatch, {key for labels in node_labels for key in labels}))
        own = tuple(each[0] for each in sorted(tiers, key=lambda each: -int(each[1]))) or own
    return REGION, ZONE, *own, HOSTNAME
