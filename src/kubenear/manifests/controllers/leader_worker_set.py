"""LeaderWorkerSet: groups of one leader and its workers.

One StatefulSet has all the leaders, and each leader owns a StatefulSet of its workers.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from kubenear.manifests import snapshot_fields as fields
from kubenear.manifests.controllers.base import Reconciliation, Workload
from kubenear.manifests.controllers.composite import TEMPLATE_FIELDS, CompositeController, Slot
from kubenear.manifests.controllers.pod_webhooks import (
    LWS_EXCLUSIVE,
    LWS_GROUP_KEY,
    LWS_PREFIX,
    LWS_SUBGROUP_EXCLUSIVE,
    hashed_key,
    with_leader_worker_labels,
)
from kubenear.manifests.controllers.roles import Role, RoleSpec, labelled
from kubenear.manifests.controllers.stateful_set import of_stateful_set, without_replaced_volumes
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.known_fields import Shape
from kubenear.manifests.readers.marks import annotated
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.selectors import label_key
from kubenear.manifests.readers.volumes import read_claim_template
from kubenear.manifests.readers.workload_labels import LWS_GROUP_INDEX, LWS_NAME, LWS_WORKER_INDEX
from kubenear.manifests.readers.workloads import made_up_hash
from kubenear.manifests.snapshot_fields import whole
from kubenear.manifests.syntax.limits import MOST_PODS
from kubenear.model.groups import LEADER_WORKER_SET
from kubenear.model.identity import STATEFUL_SET
from kubenear.model.inventory import SpreadSelector
from kubenear.model.labels import Selector
from kubenear.model.network import WorkloadSize
from kubenear.model.pod import Pod

_SPEC = Shape("leaderWorkerTemplate networkConfig replicas rolloutStrategy startupPolicy", closed=False)
_GROUP = Shape(
    "leaderTemplate persistentVolumeClaimRetentionPolicy restartPolicy size subGroupPolicy volumeClaimTemplates "
    "workerTemplate",
    closed=False,
)
_REVISION = f"{LWS_PREFIX}template-revision-hash"
_LEADER, _WORKER = "leader", "worker"


class LeaderWorkerSetController(CompositeController):
    kind = LEADER_WORKER_SET
    plural = "leaderworkersets"
    short_name = "lws"
    size_fields = "size"
    has_stable_names = True
    snapshot_fields = whole(
        "",
        spec=whole(
            "replicas startupPolicy",
            leaderWorkerTemplate=whole(
                "size subGroupPolicy",
                leaderTemplate=TEMPLATE_FIELDS,
                workerTemplate=TEMPLATE_FIELDS,
                volumeClaimTemplates=fields.CLAIM,
            ),
        ),
    )
    sized_by = whole("", spec=whole("replicas startupPolicy", leaderWorkerTemplate=whole("size")))

    def role_name(self, pod: Pod) -> str:
        return _LEADER if pod.labels.get(LWS_WORKER_INDEX) == "0" else _WORKER

    def missing_pods(self, workload: Workload, state: Reconciliation) -> Iterator[Pod]:
        """The pods come group by group, so that whole groups get the room when not all fit."""
        pods = super().missing_pods(workload, state)
        return iter(sorted(pods, key=lambda pod: int(pod.labels[LWS_GROUP_INDEX])))

    def _role_specs(self, header: Header) -> list[RoleSpec]:
        spec = header.root.section("spec", _SPEC)
        group = spec.section("leaderWorkerTemplate", _GROUP)
        replicas, size = spec.integer("replicas", 1, high=MOST_PODS), group.integer("size", 1, low=1, high=MOST_PODS)
        waits_for = ""
        if spec.choice("startupPolicy", ("LeaderCreated", "LeaderReady"), "") == "LeaderReady":
            waits_for = "their leader is ready"
        elif header.annotation(LWS_EXCLUSIVE):
            waits_for = "their leader has a node"
        leader_key = "leaderTemplate" if group.has("leaderTemplate") else "workerTemplate"
        return [
            RoleSpec(name=_LEADER, holder=group, key=leader_key, count=1, copies=replicas),
            RoleSpec(
                name=_WORKER, holder=group, key="workerTemplate", count=size - 1, copies=replicas, waits_for=waits_for
            ),
        ]

    def _size(self, header: Header, specs: list[RoleSpec]) -> WorkloadSize:
        """The size is that of one group."""
        return super()._size(header, [replace(each, copies=1) for each in specs])

    def _completed(self, header: Header, spec: RoleSpec, role: Role) -> Role:
        labels = {LWS_NAME: header.name, _REVISION: made_up_hash(self.kind.kind, header.name)}
        pod = annotated(labelled(role.pod, labels), _pod_annotations(header, spec.holder))
        claim_templates = tuple(map(read_claim_template, spec.holder.sections("volumeClaimTemplates")))
        pod = without_replaced_volumes(pod, spec.holder.section(spec.key), claim_templates)
        return replace(role, pod=pod, claim_templates=claim_templates)

    def _member_labels(self, header: Header) -> tuple[dict[str, str], ...]:
        return ({LWS_NAME: header.name},)

    def _is_suspended(self, header: Header) -> bool:
        return False

    def _inheriting(self, pod: Pod, living: list[Pod]) -> Pod:
        if living and _REVISION in living[-1].labels:
            return labelled(pod, {_REVISION: living[-1].labels[_REVISION]})
        return pod

    def _grown(self, roles: list[Role], extra: int) -> list[Role]:
        more_groups = extra // sum(role.count for role in roles) + 1
        return [replace(role, copies=role.copies + more_groups) for role in roles]

    def _slots(self, workload: Workload, role: Role) -> Iterator[Slot]:
        for group in range(role.copies):
            leader = f"{workload.name}-{group}"
            if role.name == _LEADER:
                yield Slot(leader, {LWS_WORKER_INDEX: "0"})
                continue
            labels = {LWS_GROUP_INDEX: str(group), LWS_GROUP_KEY: hashed_key(workload.namespace, leader)}
            for index in range(1, role.count + 1):
                yield Slot(f"{leader}-{index}", labels)

    def _role_pods(self, workload: Workload, role: Role, state: Reconciliation) -> Iterator[Pod]:
        known_sets = {each.name for each in state.children}
        for pod in self._filling(self._slots(workload, role), role.replicas, role.pod, replace(state, succeeded=[])):
            stateful_set, _, ordinal = pod.name.rpartition("-")
            if role.name == _WORKER:
                pod = annotated(pod, {f"{LWS_PREFIX}leader-name": stateful_set})
            if stateful_set not in known_sets:
                known_sets.add(stateful_set)
                state.spread_selectors.append(_spread_selector(pod, stateful_set))
            revision = f"{stateful_set}-{workload.made_up_hash}"
            pod = of_stateful_set(pod, stateful_set, int(ordinal), revision, role.claim_templates, state)
            yield with_leader_worker_labels(pod)


def _spread_selector(pod: Pod, stateful_set: str) -> SpreadSelector:
    """The selector of the StatefulSet that a leader or a worker would belong to."""
    keys = (LWS_GROUP_INDEX, LWS_GROUP_KEY) if LWS_GROUP_KEY in pod.labels else (LWS_WORKER_INDEX,)
    selector = Selector.of({key: pod.labels.get(key, "") for key in (LWS_NAME, *keys)})
    return SpreadSelector(STATEFUL_SET.kind, pod.namespace, stateful_set, selector)


def _pod_annotations(header: Header, group: Field) -> dict[str, str]:
    own = header.metadata.section("annotations")
    size = group.integer("size", 1, low=1, high=MOST_PODS)
    annotations = {f"{LWS_PREFIX}size": str(size)}
    if own.text(LWS_EXCLUSIVE):
        annotations[LWS_EXCLUSIVE] = label_key(own, LWS_EXCLUSIVE)
    if not group.has("subGroupPolicy"):
        return annotations
    policy = group.section("subGroupPolicy")
    subgroup_size = policy.integer("subGroupSize", 1, low=1)
    if not policy.has("subGroupSize"):
        policy.error("is required", "subGroupSize")
    elif size % subgroup_size and (size - 1) % subgroup_size:
        policy.error(f"must divide the size of {size:,}, or the number of workers", "subGroupSize")
    annotations[f"{LWS_PREFIX}subgroup-size"] = str(subgroup_size)
    policy_type = policy.choice("subGroupPolicyType", ("LeaderWorker", "LeaderExcluded"), "LeaderWorker")
    annotations[f"{LWS_PREFIX}subgroup-policy-type"] = policy_type
    if own.text(LWS_SUBGROUP_EXCLUSIVE):
        annotations[LWS_SUBGROUP_EXCLUSIVE] = label_key(own, LWS_SUBGROUP_EXCLUSIVE)
    return annotations
