"""The levels that clouds and other tools label nodes with, under short names."""

import re
from collections.abc import Mapping, Sequence

from kubenear.model.labels import HOSTNAME, REGION, ZONE

_FIXED = {
    "aws": tuple(f"topology.k8s.aws/network-node-layer-{layer}" for layer in (1, 2, 3, 4)),
    "gce": tuple(f"cloud.google.com/gce-topology-{part}" for part in ("block", "subblock", "host")),
    "topograph": tuple(f"network.topology.nvidia.com/{part}" for part in ("core", "spine", "leaf")),
}
_NVLINK_LEVELS = (
    "accelerator.topograph.run/domain",
    "network.topology.nvidia.com/accelerator",
    "nvidia.com/gpu.clique",
    "accelerator.topograph.run/sub-domain",
)
"""An NVLink domain as Topograph 1.0 and 0.5 label it, the GPU Operator's partition of one, and a rack inside one."""
_TIER = re.compile(r"fabric\.topograph\.run/tier-(?P<number>[0-9]{1,3})")


def expand_preset(levels: Sequence[str], node_labels: Sequence[Mapping[str, str]]) -> Sequence[str]:
    """The label keys that `levels` stands for, if it is one preset's name and no node has a label with that key."""
    if len(levels) != 1:
        return levels
    name = levels[0]
    if name not in _FIXED or any(name in labels for labels in node_labels):
        return levels
    keys = _FIXED[name]
    if name == "topograph":
        switch_levels = _topograph_tiers(node_labels) or keys
        keys = (*switch_levels, *_NVLINK_LEVELS)
    return REGION, ZONE, *keys, HOSTNAME


def bears_on_preset(levels: Sequence[str], key: str) -> bool:
    """Whether a node label with this key can change what `levels` stands for."""
    if len(levels) != 1 or levels[0] not in _FIXED:
        return False
    return key == levels[0] or _TIER.fullmatch(key) is not None


def _topograph_tiers(node_labels: Sequence[Mapping[str, str]]) -> tuple[str, ...]:
    """The tier labels, widest first. From its version 1.0, Topograph numbers any number of tiers from the narrowest."""
    tiers = {}
    for key in {key for labels in node_labels for key in labels}:
        if match := _TIER.fullmatch(key):
            tiers[key] = int(match["number"])
    return tuple(sorted(tiers, key=lambda key: -tiers[key]))
