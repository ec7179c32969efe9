"""Which of the API server's admission plugins are taken to run. No API tells, so it goes by options and by signs."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from kubenear.model.diagnostic import Diagnostic, InputError, quoted, suggestion
from kubenear.model.node import Effect, Node, Toleration
from kubenear.model.pod import Pod, PodSpec
from kubenear.model.quantity import is_extended

EXTENDED_RESOURCE_TOLERATION = "ExtendedResourceToleration"
LIMIT_RANGER = "LimitRanger"
POD_NODE_SELECTOR = "PodNodeSelector"
RESOURCE_QUOTA = "ResourceQuota"
PLUGINS = EXTENDED_RESOURCE_TOLERATION, LIMIT_RANGER, POD_NODE_SELECTOR, RESOURCE_QUOTA

_MANAGED_NODE_LABELS = "cloud.google.com/gke-nodepool", "eks.amazonaws.com/nodegroup", "kubernetes.azure.com/cluster"
"""GKE, EKS and AKS all run ExtendedResourceToleration."""


class PluginChoice(Struct, frozen=True):
    """What the user has said, as with kube-apiserver's flags."""

    enabled: frozenset[str] = frozenset()
    disabled: frozenset[str] = frozenset()


class Plugins(Struct, frozen=True):
    running: frozenset[str] = frozenset({LIMIT_RANGER, POD_NODE_SELECTOR, RESOURCE_QUOTA})
    """PodNodeSelector does nothing without a namespace's annotation, which is the sign of it."""
    guessed_from: str = ""
    """The node that is the only sign of ExtendedResourceToleration, if there is no better one."""


def choose_plugins(enabled: Sequence[str], disabled: Sequence[str]) -> PluginChoice:
    """Raises InputError for a plugin that is not modelled, or that is in both lists."""
    for option, names in (("--enable-admission-plugins", enabled), ("--disable-admission-plugins", disabled)):
        for name in names:
            if name not in PLUGINS:
                fix = suggestion(name, PLUGINS) or f"those that can be turned on and off are {', '.join(PLUGINS)}"
                error = Diagnostic("error", f"kubenear has no switch for {quoted(name)}", field=option)
                raise InputError([error.with_fix(fix)])
            if name in enabled and name in disabled:
                raise InputError([Diagnostic("error", f"{name} is both enabled and disabled", field=option)])
    return PluginChoice(frozenset(enabled), frozenset(disabled))


def extended_tolerations(spec: PodSpec) -> list[Toleration]:
    """The tolerations that ExtendedResourceToleration gives such a pod."""
    names = {name for each in spec.resources.containers for name, _ in each.requests if is_extended(name)}
    return [Toleration(name, None, Effect.NO_SCHEDULE) for name in sorted(names)]


def running_plugins(choice: PluginChoice, nodes: Sequence[Node], pods: Iterable[Pod]) -> Plugins:
    """The user's word comes first, then the pods that a server has admitted, and then the nodes."""
    running = (Plugins().running | choice.enabled) - choice.disabled
    if EXTENDED_RESOURCE_TOLERATION in choice.enabled | choice.disabled:
        return Plugins(running)
    shown = _shown_by_pods(pods)
    sign = next(filter(_is_sign, nodes), None) if shown is None else None
    if shown or sign:
        running |= {EXTENDED_RESOURCE_TOLERATION}
    return Plugins(running, sign.name if sign else "")


def _shown_by_pods(pods: Iterable[Pod]) -> bool | None:
    """Whether every admitted pod with an extended resource has the toleration. None if there is no such pod."""
    shown = None
    for spec in {pod.spec for pod in pods if pod.uid and pod.spec.priority is not None}:
        for toleration in extended_tolerations(spec):
            if toleration not in spec.tolerations:
                return False
            shown = True
    return shown


def _is_sign(node: Node) -> bool:
    """Whether the node is a managed cluster's, or has the taint that the plugin is made for."""
    for taint in node.taints:
        if taint.effect is Effect.NO_SCHEDULE and is_extended(taint.key) and taint.key in (node.allocatable or ()):
            return True
    return any(label in node.labels for label in _MANAGED_NODE_LABELS)
