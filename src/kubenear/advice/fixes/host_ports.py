"""Fixes for a host port that is taken."""

from itertools import count

from kubenear.advice.fixes.context import EditOptions, FixContext
from kubenear.advice.fixes.edits import Cost, Edit, removing, setting
from kubenear.advice.fixes.patch_target import ListItem
from kubenear.engine.plugins.ports import NodePortsFilter

_SERVICE_ONLY = "it is then reached through a Service only"


def host_ports(context: FixContext) -> EditOptions:
    """Propose to move the conflicting host ports to free numbers, or to drop them. With hostNetwork, only to drop."""
    conflicting = _conflicting_ports(context)
    dropped = [
        Edit(f"drop host port {port['hostPort']}", _SERVICE_ONLY, Cost.DROP, removing((*path, "hostPort")))
        for path, port in conflicting
    ]
    if context.target.at("spec", "hostNetwork"):
        turn_off = Edit("turn hostNetwork off", _SERVICE_ONLY, Cost.DROP, setting(("spec", "hostNetwork"), False))
        yield [turn_off, *dropped]
    else:
        yield _renumbered(context, conflicting)
        yield dropped


def _conflicting_ports(context: FixContext) -> list[ListItem]:
    """Find, in the object as written, the ports that the filter says are in use on the node."""
    target, ports_filter = context.target, context.failures.filter(NodePortsFilter)
    occupants = context.failures.occupants(context.node)
    in_use = {(port.number, port.protocol) for pod in occupants for port in ports_filter.conflicts_with(pod)}
    ports = [port for container in target.containers() for port in target.items(*container.path, "ports")]
    return [port for port in ports if (port.raw.get("hostPort"), port.raw.get("protocol") or "TCP") in in_use]


def _renumbered(context: FixContext, ports: list[ListItem]) -> list[Edit]:
    """Give each port the next number that neither the pod nor any pod on the node uses."""
    pods = [*context.failures.occupants(context.node), context.target.before]
    taken = {port.number for pod in pods for port in pod.spec.host_ports}
    edits = []
    for path, port in ports:
        free = next(number for number in count(port["hostPort"] + 1) if number not in taken)
        taken.add(free)
        summary = f"use host port {free} instead of {port['hostPort']}"
        edits.append(Edit(summary, "its clients must follow", Cost.ADJUST + 10, setting((*path, "hostPort"), free)))
    return edits
