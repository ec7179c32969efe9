"""A Kubernetes scheduler, planner and explainer that knows the network.

The names below are the whole public API. They load on first use, so that `kubenear --help` stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kubenear.api import explain, plan
    from kubenear.model.diagnostic import ClusterError, Diagnostic, InputError, KubenearError
    from kubenear.results.placement import (
        Alternative,
        Cause,
        Explanation,
        Fix,
        FunnelStep,
        GroupPlacement,
        NodeVerdict,
        Placement,
        Plan,
        Preemption,
        Reason,
    )

__all__ = [
    "Alternative",
    "Cause",
    "ClusterError",
    "Diagnostic",
    "Explanation",
    "Fix",
    "FunnelStep",
    "GroupPlacement",
    "InputError",
    "KubenearError",
    "NodeVerdict",
    "Placement",
    "Plan",
    "Preemption",
    "Reason",
    "explain",
    "plan",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for home in ("model.diagnostic", "results.placement", "api"):
                if found := getattr(import_module(f"kubenear.{home}"), name, None):
                    return found
        raise AttributeError(f"module 'kubenear' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__]
