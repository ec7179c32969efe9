"""Why a group does not fit, and what would do."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Rows
from kubenear.engine.groups.attempt import Attempt, domains_of
from kubenear.engine.groups.solver.candidate_domains import DistanceSpec
from kubenear.engine.groups.solver.packing import Layout
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.fit_error import diagnose
from kubenear.model.diagnostic import level_noun, plural, some
from kubenear.model.network import plain_number
from kubenear.model.pod import Pod
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN


def shortfall(engine: Engine, attempt: Attempt, need: int, unlimited: Callable[[], Attempt]) -> str:
    """`attempt` has failed to place `need` members. `unlimited` gives the same one without the limit on distance."""
    distance_spec = attempt.distance_spec
    limited = distance_spec is not None and distance_spec.limit != UNKNOWN
    wants = f"needs {need:,}" + (
        f" within distance {plain_number(distance_spec.limit)}" if distance_spec and limited else ""
    )
    if attempt.gave_up:
        return f"{wants}, and may fit, but the search gave up before it found a way or proved that there is none"
    layout = attempt.most(attempt.problem, 1)
    count = sum(map(len, layout or ()))
    holds = f"at least {count:,}" if attempt.gave_up else f"{count:,}"
    if layout is None:
        return f"{wants}, and not one fits: {_obstacles(engine, attempt.members[0])}"
    if distance_spec is None or not limited:
        return f"{wants}; there is room for {holds}{_next_one(engine, attempt, layout)}"
    found = f"the best place, {_place(distance_spec, domains_of(distance_spec, np.concatenate(layout)))}, holds {holds}"
    wider = unlimited()
    if choice := wider.choose(wider.problem.asking(need)):
        used = domains_of(distance_spec, np.concatenate(choice.layout))
        diameter = distance_spec.table(used).diameter(np.arange(len(used)))
        fix = "no known distance" if diameter == UNKNOWN else f"distance {plain_number(diameter)}"
        return f"{wants}; {found}; {fix} would do"
    if wider.gave_up or (layout := wider.most(wider.problem, count)) is None:
        return f"{wants}; {found}"
    anywhere = f"no distance would do, as the whole cluster has room for {sum(map(len, layout)):,}"
    return f"{wants}; {found}; {anywhere}{_next_one(engine, wider, layout)}"


def _place(distance_spec: DistanceSpec, used: Rows) -> str:
    """The narrowest domain around the used ones, if all of it is within the limit. Otherwise those by name."""
    domains = distance_spec.network.domains
    for key in reversed(domains.wider(distance_spec.level)) if len(used) > 1 else ():
        parents = domains.parents(distance_spec.level, key)
        inside = (parents == (parent := int(parents[used[0]]))).nonzero()[0]
        around = parent != NOWHERE and np.isin(used, inside).all()
        if around and distance_spec.table(inside).diameter(np.arange(len(inside))) <= distance_spec.limit:
            return f"{level_noun(key)} {domains.level(key).name(parent)}"
    names = [domains.level(distance_spec.level).name(domain) for domain in used.tolist()]
    noun = level_noun(distance_spec.level)
    return f"{plural(noun)} {some(names, 4)} together" if len(names) > 1 else f"{noun} {names[0]}"


def _next_one(engine: Engine, attempt: Attempt, layout: Layout) -> str:
    """What stands in the way of a member that is left out, with the others in place."""
    assignments = attempt.as_laid_out(layout) or []
    assigned = {assignment.pod.key for assignment in assignments}
    left: Sequence[Pod] = [pod for pod in attempt.members if pod.key not in assigned]
    with engine.cluster.trial():
        for assignment in assignments:
            attempt.assigner.take(assignment)
        if not assignments or not left or engine.cycle(left[0]).feasible(left[0]).any():
            return ""
        return f", and then {left[0].name} finds: {_obstacles(engine, left[0])}"


def _obstacles(engine: Engine, pod: Pod) -> str:
    pod = replace(pod, nominated_node="")
    cycle = engine.cycle(pod)
    if cycle.feasible(pod).any():
        return "the members' rules about each other rule out every node"
    counts = diagnose(cycle.outcomes(pod), len(engine.cluster.nodes))[0].partition(": ")[2].removesuffix(".")
    claims = filter(None, (engine.cluster.storage.claims.get((pod.namespace, name)) for name in pod.claims))
    pinned = [claim for claim in claims if claim.selected_node and not claim.bound]
    return f"{counts} (claim {pinned[0].name} is being provisioned for {pinned[0].selected_node})" if pinned else counts
