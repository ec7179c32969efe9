"""A Pending pod of an earlier template, which its StatefulSet, DaemonSet or ReplicaSet does not replace by itself."""

from typing import NamedTuple

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.rollouts import leaves_stuck_pods
from kubenear.advice.words import amount, either
from kubenear.manifests.controllers.base import REVISION_HASH, Workload
from kubenear.manifests.syntax.document import dig
from kubenear.model.pod import Pod, PodSpec
from kubenear.model.resources import demand_of


class Outdated(NamedTuple):
    workload: Workload
    remade: Pod
    """The pod as its controller would make it now."""
    difference: str
    """A clause about the present template."""
    is_certain: bool
    """False if no revision shows it, so that a webhook may have made the difference."""


def outdated(context: AdviceContext, pod: Pod) -> Outdated | None:
    """None unless the pod lacks something that bears on placement, and that its workload's template now has."""
    workload = context.sources.workload_of(pod)
    if workload is None or workload.roles or not leaves_stuck_pods(workload):
        return None
    template = context.sources.admitted(replace(workload.template, labels=pod.labels))
    newest = dig(context.sources.written(workload.identity), ("status", "updateRevision"))
    if template is None or (newest and newest == pod.labels.get(REVISION_HASH)):
        return None
    now = template.spec
    if workload.controller.one_per_node:
        tolerations = (*now.tolerations, *pod.spec.tolerations)
        now = replace(now, node_affinity=pod.spec.node_affinity, tolerations=tolerations)
    differences = _differences(pod.spec, now, is_certain=bool(newest))
    if not differences:
        return None
    remade = replace(pod, spec=replace(now, volumes=pod.spec.volumes), nominated_node="")
    return Outdated(workload, remade, either(differences, "and"), bool(newest))


def _differences(own: PodSpec, now: PodSpec, is_certain: bool) -> list[str]:
    """Unless it `is_certain` that the pod is older, what it only has in addition is put down to a webhook."""
    found = []
    if not set(now.resources.containers) <= set(own.resources.containers):
        old, new = (dict(demand_of(each.resources).requests) for each in (own, now))
        changed = [name for name in sorted(old) if old[name] != new.get(name, 0)]
        found += [f"asks for {amount(name, new.get(name, 0))} {name}" for name in changed]
    fields: dict[str, tuple[set[object], set[object]]] = {
        "nodeSelector": (set(own.node_selector.items()), set(now.node_selector.items())),
        "node affinity": (set(own.node_affinity.required or ()), set(now.node_affinity.required or ())),
        "pod affinity": (set(own.pod_terms), set(now.pod_terms)),
        "topology spread": (set(own.spread), set(now.spread)),
        "host port": (set(own.host_ports), set(now.host_ports)),
    }
    for name, (had, has) in fields.items():
        if had != has and (is_certain or not has or not has <= had):
            found.append(f"has another {name}" if has else f"has no {name}")
    if not set(now.tolerations) <= set(own.tolerations):
        found.append("has other tolerations")
    return found
