"""The PodGroups of upstream, scheduler-plugins, Volcano and KAI, and upstream's Workload of 1.35."""

from collections.abc import Callable
from typing import Any

from kubenear.manifests.readers.containers import read_amounts
from kubenear.manifests.readers.field import Field, Origin, Reading
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.selectors import label_key
from kubenear.manifests.syntax.document import Document
from kubenear.model import groups as kinds
from kubenear.model.groups import Minimums, Refusal
from kubenear.model.identity import GroupKind, api_group
from kubenear.model.network import DeclaredGroup, GroupSpec, Lifetime, Nearness, NearPeers, Shape
from kubenear.model.quantity import scheduler_units

FIELDS = {
    "spec": dict.fromkeys(
        (
            *("schedulingPolicy", "schedulingConstraints", "disruptionMode", "resourceClaims", "podGroups"),
            *("parentCompositePodGroupName", "minMember", "minResources", "minTaskMember", "networkTopology"),
            *("subGroupPolicy", "topologyConstraint", "subGroups", "minSubGroup"),
        )
    )
}
"""All that the readers here look at."""
_QUOTA_PREFIXES = ("limits.", "requests.", "count/")
"""Volcano's minResources also has the names that a ResourceQuota counts."""


def read_upstream(header: Header) -> DeclaredGroup:
    return upstream_group(header.root.section("spec"), header.namespace, header.name)


def upstream_group(spec: Field, namespace: str, name: str, default_size: int | None = None) -> DeclaredGroup:
    """`spec` is a PodGroup's, or a Job's `scheduling`, in which a gang's minCount may be left to `default_size`."""
    refusals = [
        Refusal(f"spec.{key}") for key in ("resourceClaims", "parentCompositePodGroupName") if spec.value.get(key)
    ]
    keys = [label_key(each, "key") for each in spec.section("schedulingConstraints").sections("topology")]
    if len(keys) > 1:
        refusals.append(Refusal("more than one spec.schedulingConstraints.topology", "within"))
    # The mode is a string in v1alpha2, and a union of empty mappings after it.
    mode = spec.value.get("disruptionMode")
    together = mode == "PodGroup" or (isinstance(mode, dict) and mode.get("all") is not None)
    group = GroupSpec(
        size=_gang_size(spec.section("schedulingPolicy"), default_size),
        shape=Shape(within=keys[0] if keys else None),
        lifetime=Lifetime(disrupts_together=together),
    )
    return DeclaredGroup(kinds.UPSTREAM_POD_GROUP, namespace, name, group, refusals=tuple(refusals))


def _gang_size(policy: Field, default: int | None = None) -> int | None:
    """None for the policy `basic`, which is not all or nothing."""
    if not policy.has("gang"):
        return None
    gang = policy.section("gang")
    if default is None and not gang.has("minCount"):
        gang.error("is required", "minCount")
    return gang.integer("minCount", default, low=1)


def read_upstream_workload(header: Header) -> DeclaredGroup:
    """Later versions hold only templates, from which controllers make PodGroups."""
    parts = [
        (each.text("name", required=True), GroupSpec(_gang_size(each.section("policy"))))
        for each in header.root.section("spec").sections("podGroups")
    ]
    return DeclaredGroup(kinds.UPSTREAM_WORKLOAD, header.namespace, header.name, GroupSpec(), tuple(parts))


def read_coscheduling(header: Header) -> DeclaredGroup:
    spec = header.root.section("spec")
    group = GroupSpec(_min_member(spec), minimums=Minimums(resources=_min_resources(spec)))
    return DeclaredGroup(kinds.COSCHEDULING_POD_GROUP, header.namespace, header.name, group)


def read_volcano(header: Header) -> DeclaredGroup:
    """Its topology names tiers of HyperNodes, which are no node labels. A soft one is passed over."""
    spec = header.root.section("spec")
    size, tasks = _min_member(spec), spec.section("minTaskMember")
    roles = [(name, tasks.integer(name, 0)) for name in sorted(tasks.value)]
    if sum(count for _, count in roles) > size:
        roles = []  # Volcano then goes by minMember alone.
    refusals = []
    if _is_hard(spec):
        refusals.append(Refusal("spec.networkTopology", "within"))
    if any(_is_hard(each) or each.integer("minSubGroups", 0) > 0 for each in spec.sections("subGroupPolicy")):
        refusals.append(Refusal("spec.subGroupPolicy", "slice-size"))
    minimums = Minimums(tuple(role for role in roles if role[1]), _min_resources(spec))
    group = GroupSpec(size, minimums=minimums)
    return DeclaredGroup(kinds.VOLCANO_POD_GROUP, header.namespace, header.name, group, refusals=tuple(refusals))


def _is_hard(parent: Field) -> bool:
    topology = parent.section("networkTopology")
    return bool(topology.value) and topology.choice("mode", ("hard", "soft"), "hard") == "hard"


def read_kai(header: Header) -> DeclaredGroup:
    """Subgroups that only count their members are roles."""
    spec = header.root.section("spec")
    required, preferred = _kai_levels(spec)
    subgroups = spec.sections("subGroups")
    parents = {each.text("parent") for each in subgroups}
    roles = [
        (each.text("name"), each.integer("minMember", 0)) for each in subgroups if each.text("name") not in parents
    ]
    refusals = []
    if any(_kai_levels(each)[0] for each in subgroups):
        refusals.append(Refusal("the topologyConstraint in spec.subGroups", "slice-size"))
    if any(each.has("minSubGroup") for each in (spec, *subgroups)):
        refusals.append(Refusal("minSubGroup"))
    group = GroupSpec(
        size=max(_min_member(spec), sum(count for _, count in roles)),
        nearness=Nearness((NearPeers(preferred, any_label=True),)) if preferred else Nearness(),
        shape=Shape(within=required),
        minimums=Minimums(tuple(role for role in sorted(roles) if role[1])),
    )
    return DeclaredGroup(kinds.KAI_POD_GROUP, header.namespace, header.name, group, refusals=tuple(refusals))


def _kai_levels(parent: Field) -> tuple[str | None, str | None]:
    """The required and the preferred node label."""
    constraint = parent.section("topologyConstraint")
    required, preferred = (
        label_key(constraint, key) if constraint.text(key) else None
        for key in ("requiredTopologyLevel", "preferredTopologyLevel")
    )
    return required, preferred


def _min_member(spec: Field) -> int:
    return max(1, spec.integer("minMember", 1))


def _min_resources(spec: Field) -> tuple[tuple[str, int], ...]:
    amounts = sorted(read_amounts(spec.section("minResources")).items())
    wanted = [(name, millis) for name, millis in amounts if millis and not name.startswith(_QUOTA_PREFIXES)]
    return tuple((name, scheduler_units(name, millis)) for name, millis in wanted)


READERS: dict[GroupKind, Callable[[Header], DeclaredGroup]] = {
    kinds.UPSTREAM_POD_GROUP: read_upstream,
    kinds.UPSTREAM_WORKLOAD: read_upstream_workload,
    kinds.COSCHEDULING_POD_GROUP: read_coscheduling,
    kinds.VOLCANO_POD_GROUP: read_volcano,
    kinds.KAI_POD_GROUP: read_kai,
}


def declared_group(item: dict[str, Any], namespace: str) -> DeclaredGroup:
    """A PodGroup that a controller would make. A mistake in it is kept as its fault, which stops its pods."""
    reading = Reading(Origin.SERVER)
    root = Field(item, Document(item), reading)
    metadata = root.section("metadata")
    read = READERS[GroupKind(api_group(item["apiVersion"]), item["kind"])]
    group = read(Header(root, metadata, namespace, metadata.text("name")))
    if not reading.findings:
        return group
    first = reading.findings[0]
    return DeclaredGroup(group.kind, namespace, group.name, group.spec, fault=f"{first.field}: {first.message}")
