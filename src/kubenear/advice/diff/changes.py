"""How the files change each workload of the cluster."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from kubenear.advice.rollouts.registry import is_modelled
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.families import lineage
from kubenear.manifests.sources import Sources
from kubenear.model.identity import Identity

budget_terms = attrgetter("selector", "min_available", "max_unavailable", "frees_unready")
_COMPARED: dict[str, Callable[[Any], object]] = {
    "Pod": attrgetter("name"),
    "Node": attrgetter("labels", "taints", "cordoned", "allocatable"),
    "PodDisruptionBudget": budget_terms,
    "ResourceQuota": attrgetter("hard", "scopes"),
    "LimitRange": lambda whole: whole,
}
"""What applying an object of each kind can change."""


class Change(NamedTuple):
    before: Workload | None
    """None for a new workload."""
    after: Workload
    has_new_template: bool

    @property
    def words(self) -> str:
        """Empty if nothing changes."""
        before, after = self.before, self.after
        if before is None:
            return "new"
        parts = ["template"] if self.has_new_template else []
        if before.replicas != after.replicas and after.controller.has_scale:
            parts.append(f"replicas {before.replicas:,} -> {after.replicas:,}")
        elif _resizes_job(before, after):
            parts.append("size")
        if before.suspended != after.suspended:
            parts.append("suspended" if after.suspended else "resumed")
        if _strategy(before) != _strategy(after):
            parts.append("strategy")
        return ", ".join(parts)

    @property
    def bears_on_placement(self) -> bool:
        """False if it keeps its number of pods and all that decides where they fit, as with a new image."""
        before, after = self.before, self.after
        if before is None or not is_modelled(after):
            return bool(self.words)
        old, new = (replace(each.template, spec=replace(each.template.spec, images=())) for each in (before, after))
        return before.replicas != after.replicas or old != new

    @property
    def immutable_field(self) -> str | None:
        """A field that the files change, and that the API server does not allow to change."""
        before, after = self.before, self.after
        if before is None or not is_modelled(after) or after.controller.kind.group != "apps":
            return None
        if before.selector and after.selector and set(before.selector.requirements) != set(after.selector.requirements):
            return "spec.selector"
        if before.one_at_a_time != after.one_at_a_time:
            return "spec.podManagementPolicy"
        if _claim_templates(before) != _claim_templates(after):
            return "spec.volumeClaimTemplates"
        return None


def changes_of(before: Sources, after: Sources) -> dict[Identity, Change]:
    """One for each workload of the files, and for any other that they scale or give a new template. By name."""
    found = {}
    for identity, workload in after.workloads.items():
        if len(lineage(workload, after.workloads)) > 1 or not workload.controller.namespaced:
            continue
        change = Change(before.workloads.get(identity), workload, identity in after.superseded)
        if after.entries[identity].document.file is not None or change.words:
            found[identity] = change
    return dict(sorted(found.items(), key=lambda each: str(each[0])))


def _resizes_job(before: Workload, after: Workload) -> bool:
    """The `replicas` of a cluster's job fall as its pods succeed, so the sizes that its spec gives are compared."""
    return not after.controller.has_scale and before.replicas > 0 and before.objects != after.objects


def _strategy(workload: Workload) -> object:
    return workload.rolling, workload.paused, workload.partition, workload.updates_on_delete


def _claim_templates(workload: Workload) -> object:
    return [(each.name, each.size_bytes, each.access_modes, each.storage_class) for each in workload.claim_templates]


def has_other_changes(before: Sources, after: Sources) -> bool:
    """Whether the files add or change a Pod, a Node, a budget, a quota or a LimitRange."""
    for identity, entry in after.entries.items():
        if entry.document.file is not None and identity.kind.kind in _COMPARED:
            served, terms = before.entries.get(identity), _COMPARED[identity.kind.kind]
            if served is None or terms(served.value) != terms(entry.value):
                return True
    return False
