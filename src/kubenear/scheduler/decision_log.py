"""A line of the log for each thing that is done, or that would be."""

import logging

from kubenear.control.actions import Action, Bind, Evict, EvictGroup
from kubenear.model.diagnostic import some
from kubenear.model.network import PLACED_DISTANCE, PLACED_MATRIX_VERSION

log = logging.getLogger("kubenear")


def log_action(action: Action, done: bool = True) -> None:
    extra: dict[str, object]
    if isinstance(action, Bind):
        pod, distance = action.pod, action.annotations.get(PLACED_DISTANCE)
        extra = {"event": "Scheduled", "pod": pod.key, "node": action.node, "group": pod.network.group}
        extra |= {"distance": distance and float(distance), "matrix": action.annotations.get(PLACED_MATRIX_VERSION)}
        log.info("%s %s to %s", "bound" if done else "would bind", pod.key, action.node, extra=extra)
    elif isinstance(action, Evict):
        victim, pod = action.victim, action.preemptor
        extra = {"event": "Preempted", "pod": pod.key, "node": victim.node, "victim": victim.key}
        verb = "evicted" if done else "would evict"
        extra["broken_group"] = action.broken_group
        breaks = f", which breaks group {action.broken_group}" if action.broken_group else ""
        log.info("%s %s from %s for %s%s", verb, victim.key, victim.node, pod.key, breaks, extra=extra)
    elif isinstance(action, EvictGroup):
        extra = {"event": "GroupRestart", "pod": action.lost.key, "group": action.lost.network.group}
        verb, names = "evicted" if done else "would evict", some(pod.name for pod in action.members)
        log.info("%s the rest of group %s (%s), since %s", verb, action.group, names, action.reason, extra=extra)
    elif action.news:
        pod = action.pod
        extra = {"event": "FailedScheduling", "pod": pod.key, "node": action.nomination or None}
        extra["group"] = pod.network.group
        level = logging.ERROR if action.error else logging.INFO
        log.log(level, "%s waits: %s", pod.key, action.message, extra=extra, exc_info=action.error)
