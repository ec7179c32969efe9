"""Why a group does not fit, and what would do."""

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Rows
from kubenear.engine.groups.attempt import Attempt, domains_of, size_of
from kubenear.engine.groups.failures import BlockedMember, NoRoom, NotOneFits, SearchGaveUp, Shortfall
from kubenear.engine.groups.solver.candidate_domains import DistanceSpec
from kubenear.engine.groups.solver.packing import Layout
from kubenear.engine.scheduling.failures import diagnose
from kubenear.model.diagnostic import level_noun, plural, some
from kubenear.model.pod import Pod
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN


def why_no_room(group: str, needed: int, attempt: Attempt, unlimited: Attempt) -> NoRoom:
    """`attempt` has failed to place so many members. `unlimited` is the same without the limit on distance, untried."""
    distance_spec = attempt.distance_spec
    limit = distance_spec.limit if distance_spec and distance_spec.limit != UNKNOWN else None
    if attempt.gave_up:
        return SearchGaveUp(group, needed, limit)
    layout = attempt.most(attempt.problem, 1)
    if layout is None and attempt.gave_up:
        return SearchGaveUp(group, needed, limit)
    if layout is None:
        return NotOneFits(group, needed, limit, _blocked(attempt, attempt.members[0]))
    shortfall = Shortfall(group, needed, limit, size_of(layout), attempt.gave_up)
    if distance_spec is None or limit is None:
        return replace(shortfall, next_member=_next_member(attempt, layout))

    best_place = _place_name(distance_spec, domains_of(distance_spec, attempt.problem.inside_rows(layout)))
    shortfall = replace(shortfall, best_place=best_place)
    if choice := unlimited.choose(unlimited.problem.asking(needed)):
        used = domains_of(distance_spec, choice.problem.inside_rows(choice.layout))
        return replace(shortfall, distance_needed=distance_spec.diameter(used))
    anywhere = None if unlimited.gave_up else unlimited.most(unlimited.problem, shortfall.holds)
    if anywhere is None or unlimited.gave_up:
        return shortfall
    return replace(shortfall, cluster_holds=size_of(anywhere), next_member=_next_member(unlimited, anywhere))


def _place_name(distance_spec: DistanceSpec, used: Rows) -> str:
    """The narrowest domain around the used ones, if all of it is within the limit. Otherwise those by name."""
    domains, noun = distance_spec.network.domains, level_noun(distance_spec.level)
    names = [domains.level(distance_spec.level).name(domain) for domain in used.tolist()]
    if len(names) == 1:
        return f"{noun} {names[0]}"
    for key in reversed(domains.wider(distance_spec.level)):
        parents = domains.parents(distance_spec.level, key)
        parent = int(parents[used[0]])
        inside = (parents == parent).nonzero()[0]
        if parent != NOWHERE and np.isin(used, inside).all() and distance_spec.diameter(inside) <= distance_spec.limit:
            return f"{level_noun(key)} {domains.level(key).name(parent)}"
    return f"{plural(noun)} {some(names, 4)} together"


def _next_member(attempt: Attempt, layout: Layout) -> BlockedMember | None:
    """A member that the layout leaves out, if it fails a filter on every node once the others are in place."""
    assignments = attempt.as_laid_out(layout) or []
    assigned = {assignment.pod.key for assignment in assignments}
    left_out = next((pod for pod in attempt.members if pod.key not in assigned), None)
    if not assignments or left_out is None:
        return None
    with attempt.engine.cluster.trial():
        attempt.simulate(assignments)
        blocked = _blocked(attempt, left_out)
    return blocked if blocked.fit_error else None


def _blocked(attempt: Attempt, pod: Pod) -> BlockedMember:
    cluster = attempt.engine.cluster
    with attempt.as_group():
        cycle = attempt.engine.cycle(pod)
    if cycle.feasible(pod).any():
        return BlockedMember(pod.name, None)
    claims = (cluster.storage.claims.get((pod.namespace, name)) for name in pod.claims)
    provisioning = next((claim for claim in claims if claim and claim.selected_node and not claim.bound), None)
    return BlockedMember(pod.name, diagnose(cycle.check_results(pod), len(cluster.nodes)).failure, provisioning)
