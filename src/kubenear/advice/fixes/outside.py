"""The fix for a group that a launcher, or another member that cannot be near the rest, keeps from starting."""

from collections.abc import Iterator

from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.edits import Cost, Edit, setting
from kubenear.advice.fixes.ranking import Offer
from kubenear.advice.fixes.targets import patch_targets
from kubenear.engine.groups.failures import MembersApart
from kubenear.engine.scheduling.failures import Failure
from kubenear.model.diagnostic import some
from kubenear.model.network import PREFIX
from kubenear.model.pod import Pod


def outside_offers(context: AdviceContext, pod: Pod, failure: Failure | None) -> Iterator[Offer]:
    """Offer `affinity: none` for the members that the failure names, if the pod then gets a node.

    The object to patch is theirs, which need not be the pod's own.
    """
    if not isinstance(failure, MembersApart):
        return
    members = {each.key: each for each in (pod, *context.companions(pod))}
    apart = [each for each in members.values() if each.name in failure.members]
    if not apart:
        return
    names = some(failure.members, 2)
    summary, gives_up = f"set {PREFIX}affinity to none on {names}", f"{names} may then be far from the others"
    edit = Edit(summary, gives_up, Cost.CORRECT, setting(("metadata", "annotations", f"{PREFIX}affinity"), "none"))
    for target in patch_targets(context, apart[0]):
        changed = apart
        if target.workload:
            changed = [each for each in members.values() if context.sources.workload_of(each) is target.workload]
        edited = target.edited([edit], changed)
        if edited is None or len(changed) > len(apart):
            continue
        after = members | {each.key: each for each in edited.pods}
        with context.group_trials.trying(summary):
            if node := context.decide(after.pop(pod.key), list(after.values())).node:
                yield Offer(target.identity, [edit], edited.patch, node, 1 if target.workload else len(apart))
                return
