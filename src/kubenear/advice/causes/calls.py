"""Notes on how far a node is from what a pod calls, and from what calls it."""

from collections.abc import Iterator, Sequence

from kubenear.advice.call_targets import bad_targets, written_in
from kubenear.advice.context import AdviceContext
from kubenear.engine.queries.call_distances import PodDistance, distances_from
from kubenear.engine.state.calls import usable_near
from kubenear.model.calls import Routing
from kubenear.model.diagnostic import counted, level_noun, plural
from kubenear.model.network import PREFIX
from kubenear.model.pod import Pod
from kubenear.topology.routing import near_level

_MOST_CALLS, _MOST_PODS = 4, 3


def call_notes(context: AdviceContext, pod: Pod, node: str | None) -> Iterator[str]:
    """For a pod that is not in the cluster. `node` is the one to measure from, if there is one."""
    cluster, near = context.cluster, usable_near(pod, context.cluster)
    if near is None:
        return
    bad = {each.name: each for each in bad_targets(context, pod)}
    for each in bad.values():
        meant = f" Did you mean {written_in(each.meant, pod.namespace)}?" if each.meant else ""
        yield f"{written_in(each.name, pod.namespace)} {each.problem}, so it costs and limits nothing.{meant}"
    level = near_level(near, cluster.network)
    if not len(cluster.network.domains.level(level)):
        yield f"No node has the label {level}, so no call's distance is known; set {PREFIX}near-level to one they have."
    if near.max_distance is not None and not near.calls:
        yield "max-distance bounds only a pod's own calls, and this one lists none."
    if node not in cluster.nodes.rows:
        return
    calls, callers = distances_from(cluster, pod, near, cluster.nodes.rows[node])
    calls = [each for each in calls if each.target.name not in bad]
    between = f"between {plural(level_noun(level))}"
    for target, has_pods, reached in calls[:_MOST_CALLS]:
        name = written_in(target.name, pod.namespace)
        if not has_pods:
            yield f"{name} has no placed pod, so it costs and limits nothing."
        elif not reached:
            yield f"{node} has no pod of {name}, whose internalTrafficPolicy is Local, so those calls would fail."
        else:
            routing = f", {target.routing.value}" if target.routing not in (Routing.ANYWHERE, Routing.HEADLESS) else ""
            yield f"{node} is {_listed(reached)} ({name}{routing}, {between})."
    if len(calls) > _MOST_CALLS:
        yield f"It makes {counted(len(calls) - _MOST_CALLS, 'lighter call')} too; see `topology traffic`."
    if callers:
        yield f"{node} is {_listed(callers)} (callers, {between})."
    elif near.follows_callers and not near.calls:
        yield f"No placed pod's {PREFIX}near names it, so it has no callers to be near."


def _listed(distances: Sequence[PodDistance]) -> str:
    parts = []
    for pod, distance in distances[:_MOST_PODS]:
        parts.append(f"{'an unknown distance' if distance is None else distance} from {pod.name} on {pod.node}")
    if len(distances) > _MOST_PODS:
        return f"{', '.join(parts)}, and no nearer to {len(distances) - _MOST_PODS:,} more"
    return ", ".join(parts)
