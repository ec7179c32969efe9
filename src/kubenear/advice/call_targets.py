"""What is wrong with the targets of a pod's `near`, as `explain` and `lint` both say it."""

from collections.abc import Iterator
from typing import NamedTuple

from kubenear.advice.context import AdviceContext
from kubenear.engine.state.calls import Target, workload_of
from kubenear.model.calls import SHORT_KINDS, ObjectName
from kubenear.model.diagnostic import closest
from kubenear.model.identity import SERVICE
from kubenear.model.pod import Pod


class BadTarget(NamedTuple):
    name: ObjectName
    problem: str
    """It goes on from the target's name."""
    meant: ObjectName | None = None
    """An object that exists, and whose name is much the same."""


def written_in(name: ObjectName, namespace: str) -> str:
    """As a pod of that namespace would write it."""
    return str(name._replace(namespace="") if name.namespace == namespace else name)


def bad_targets(context: AdviceContext, pod: Pod) -> Iterator[BadTarget]:
    """Those that do not exist, and the Services that select no pod by their nature."""
    if pod.network.near is None:
        return
    existing = context.remembered(("call targets",), lambda: _existing(context))
    for name, _ in pod.network.near.made_from(pod.namespace):
        if name not in existing:
            problem = "does not exist" if context.sources.has_cluster else "does not exist in the input"
            yield BadTarget(name, problem, _meant(name, existing))
        elif name.kind == SERVICE.kind and Target.named(name, context.cluster).selector is None:
            yield BadTarget(name, "has no selector")


def _existing(context: AdviceContext) -> set[ObjectName]:
    """A workload is known to exist also by its pods."""
    cluster = context.cluster
    owned = {(pod.namespace, pod.owner): pod for pod in context.pods if pod.owner}
    names = {ObjectName(*key) for key in cluster.spread_selectors}
    names.update(workload_of(pod, cluster) for pod in owned.values())
    return {name for name in names if name.kind in SHORT_KINDS}


def _meant(missing: ObjectName, existing: set[ObjectName]) -> ObjectName | None:
    """One that differs only in its kind, a little in its name, or only in its namespace."""
    beside = sorted(each for each in existing if each.namespace == missing.namespace)
    if other_kind := next((each for each in beside if each.name == missing.name), None):
        return other_kind
    if name := closest(missing.name, [each.name for each in beside if each.kind == missing.kind]):
        return missing._replace(name=name)
    return min((each for each in existing if (each.kind, each.name) == (missing.kind, missing.name)), default=None)
