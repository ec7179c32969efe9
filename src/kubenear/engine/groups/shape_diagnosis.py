"""Whether it is a group's shape, or a member that cannot be with the others, that keeps the group from fitting."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from kubenear.engine.groups.attempt import Attempt, size_of
from kubenear.engine.groups.diagnosis import why_no_room
from kubenear.engine.groups.failures import KeyMissing, MembersApart, NoRoom, SearchGaveUp, ShapeShortfall
from kubenear.engine.groups.solver.member_classes import MemberClass
from kubenear.model.diagnostic import level_noun
from kubenear.model.network import Nearness, Shape
from kubenear.model.pod import Pod
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN

NewAttempt = Callable[[Nearness, Shape, Sequence[Pod]], Attempt]
"""Makes an attempt without evictions, for the same group under other rules or with edited members."""

_MOST_CLASSES_TO_BLAME = 4


def why_not_placed(group: str, needed: int, attempt: Attempt, nearness: Nearness, new: NewAttempt) -> NoRoom:
    """`attempt` has failed to place so many members, with this nearness."""
    members, shape, unlimited = attempt.members, attempt.shape.rules, nearness.with_peer_limit(None)
    spec, domains = attempt.distance_spec, attempt.engine.cluster.network.domains
    limit = spec.limit if spec and spec.limit != UNKNOWN else None
    if missing := next((key for key in attempt.shape.keys if not len(domains.level(key))), None):
        return KeyMissing(group, needed, limit, missing)
    in_shape = new(unlimited, shape, members)
    if attempt.gave_up or (limit is None and not attempt.shape.is_hard):
        return why_no_room(group, needed, attempt, in_shape)

    shapeless = Shape(rank_by=shape.rank_by)
    free = new(unlimited, shapeless, members)

    def with_outside(classes: list[MemberClass]) -> Attempt:
        keys = {pod.key for each in classes for pod in each.members}
        return new(nearness, shape, [_as_outside(pod) if pod.key in keys else pod for pod in members])

    if apart := _classes_apart(attempt, free, needed, with_outside):
        names = tuple(pod.name for each in apart for pod in each.members)
        would_fit = with_outside(apart).fits(needed)
        return MembersApart(group, needed, limit, shape, names, _key_lacked_by(apart, attempt), would_fit)
    if not attempt.shape.is_hard or (limit is not None and in_shape.fits(needed)):
        return why_no_room(group, needed, attempt, in_shape)
    if in_shape.gave_up:
        return SearchGaveUp(group, needed, limit)
    if not free.fits(needed):
        return why_no_room(group, needed, new(nearness, shapeless, members), free)

    layout = attempt.most(attempt.problem, 1)
    rows = attempt.problem.inside_rows(layout) if layout else np.zeros(0, dtype=np.intp)
    best_place = ""
    if shape.within and len(rows):
        level = domains.level(shape.within)
        best_place = level.name(level.of_node.item(rows[0]))
    holds = size_of(layout) if layout and len(rows) else 0
    without = _rules_in_the_way(shape, limit is not None, lambda rules: new(nearness, rules, members).fits(needed))
    return ShapeShortfall(group, needed, limit, holds, attempt.gave_up, best_place, shape=shape, without=without)


def _as_outside(pod: Pod) -> Pod:
    """The pod as it would be with `affinity: none`."""
    return replace(pod, network=replace(pod.network, nearness=Nearness(), is_outside=True))


def _rules_in_the_way(shape: Shape, has_limit: bool, fits: Callable[[Shape], bool]) -> str:
    """The fewest rules without which the group fits, given that it does without them all."""
    one_domain = f"the rule of one {level_noun(shape.within or '')}"
    if shape.slices and fits(replace(shape, slices=())):
        return "slices"
    if shape.within and fits(replace(shape, within=None)):
        return one_domain
    rules = [name for name, stated in (("slices", shape.slices), (one_domain, shape.within)) if stated]
    if has_limit and not fits(Shape(rank_by=shape.rank_by)):
        rules.append("max-distance")
    return " and ".join(rules)


def _classes_apart(
    attempt: Attempt, free: Attempt, needed: int, with_outside: Callable[[list[MemberClass]], Attempt]
) -> list[MemberClass]:
    """The small classes that fit somewhere, but not where the largest does. `free` is without the group's rules.

    A class that merely finds too little room left beside the others is not among them.
    """
    # Of equally large classes the leader's, which comes first, is the one to blame.
    order = {pod.key: index for index, pod in enumerate(attempt.members)}
    inside = [each for each in free.problem.classes if not each.members[0].network.is_outside]
    inside.sort(key=lambda each: (len(each.members), order[each.members[0].key]))
    if not 2 <= len(inside) <= _MOST_CLASSES_TO_BLAME + 1:
        return []
    *smaller, largest = inside
    typical = largest.members[0]
    if not attempt.holds_together([typical]):
        return []
    pairs = [(each, [each.members[0], typical]) for each in smaller]
    apart = [each for each, pair in pairs if not attempt.holds_together(pair) and free.holds_together(pair)]
    if apart:
        return [] if attempt.gave_up else apart
    others = with_outside(smaller)
    choice = others.choose(others.problem.asking(needed))
    if choice is None:
        return []
    apart = [each for each in smaller if not (each.allowed & choice.nodes).any()]
    return apart if apart and with_outside(apart).fits(needed) else []


def _key_lacked_by(classes: list[MemberClass], attempt: Attempt) -> str | None:
    """A key of the group's rules that is missing from every node that these members' own specs allow."""
    engine, spec = attempt.engine, attempt.distance_spec
    nodes = np.logical_or.reduce([engine.cycle(each.members[0]).static for each in classes])
    keys = [*attempt.shape.keys, *([spec.level] if spec else [])]
    domains = engine.cluster.network.domains
    return next((key for key in keys if (domains.level(key).of_node[nodes] == NOWHERE).all()), None)
