"""A workload, and the interface of the controller that makes its pods."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from kubenear.manifests.controllers.naming import COMPLETION_INDEX, PodNames, free_indexes
from kubenear.manifests.controllers.roles import Role
from kubenear.manifests.readers import known_fields
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.metadata import Header, owner_of
from kubenear.manifests.readers.pods import read_template
from kubenear.manifests.readers.selectors import read_labels, read_selector
from kubenear.manifests.readers.volumes import read_claim_template
from kubenear.manifests.readers.workloads import (
    Rolling,
    UpdateStrategy,
    made_up_hash,
    read_rolling,
    references_checksum,
    template_fingerprint,
    warn_of_misplaced_annotations,
    with_workload_marks,
)
from kubenear.manifests.snapshot_fields import WORKLOAD, Fields
from kubenear.manifests.syntax.document import FieldPath, dig
from kubenear.manifests.syntax.limits import MOST_PODS
from kubenear.model.identity import GroupKind, Identity
from kubenear.model.inventory import ClusterObject, SpreadSelector
from kubenear.model.labels import NO_LABELS, ROLLOUT_HASH, TEMPLATE_HASH, Labels, Selector
from kubenear.model.network import WorkloadSize
from kubenear.model.pod import Owner, Pod, PodSpec
from kubenear.model.scaling import Autoscaler
from kubenear.model.storage import Claim

REVISION_HASH = "controller-revision-hash"


class Workload(Struct, frozen=True, kw_only=True):
    controller: "Controller"
    namespace: str
    name: str
    replicas: int
    """How many pods it should have now, or once resumed. For a kind with one pod on each node, only 0 has a meaning."""
    selector: Selector | None
    template: Pod
    spec_path: FieldPath
    """Where the template's spec is in the object."""
    fingerprint: int
    """A checksum of the parts of the template that `template` leaves out."""
    owner: Owner | None
    first_ordinal: int = 0
    claim_templates: tuple[Claim, ...] = ()
    indexed: bool = False
    fingerprint_mask: int = -1
    """The bits of the fingerprint that are known. A snapshot keeps only some."""
    references: int | None = None
    """A checksum of the ConfigMaps and Secrets that its template names. None if they are not known."""
    rolling: Rolling | None = None
    """None unless its controller has an update strategy, and the type is RollingUpdate."""
    paused: bool = False
    """A Deployment that starts no rollout, and only follows its replicas."""
    partition: int = 0
    """How many of a StatefulSet's lowest ordinals an update leaves as they are."""
    updates_on_delete: bool = False
    """A StatefulSet that gives a pod the new template only once someone has deleted it."""
    one_at_a_time: bool = False
    """It makes each pod only when the one before is ready."""
    awaits_termination: bool = False
    """Its spec asks that a pod be replaced only when it has really stopped."""
    suspended: bool = False
    managed_by: str = ""
    """Another controller that has taken it over, as MultiKueue does to run it in another cluster."""
    completed_indexes: tuple[range, ...] = ()
    roles: tuple[Role, ...] = ()
    """Empty for a kind that has one template."""
    member_labels: tuple[dict[str, str], ...] = ()
    """A pod that has all the labels of one of these is the workload's, whatever owns it."""
    objects: tuple[ClusterObject, ...] = ()
    """Its size, and the PodGroups and claims that its controller makes for it as a whole."""
    notes: tuple[str, ...] = ()
    """What a user should know when pods of it are planned."""
    template_holder: Identity | None = None
    """The object that has its templates, if that is another. `spec_path` is then a path in that one."""
    written: Any = None
    """What has to be kept as plain JSON, since it can be understood only together with another object."""
    leaves_replicas_out: bool = False
    """Its spec has no `replicas`, so applying it keeps the number that the cluster has."""
    is_being_deleted: bool = False
    autoscaler: Autoscaler | None = None
    """`replicas` is already within its bounds."""
    has_fixed_rolling: bool = False
    """`rolling` follows from the type of its strategy, and no field changes it."""
    template_source: Identity | None = None
    """The workload whose template it uses, as a Rollout with a `workloadRef` does. That is the one to edit."""
    scales_source_down: bool = False

    @property
    def unavailable_path(self) -> tuple[str, ...] | None:
        """Where its maxUnavailable is written, or would be. None if its strategy has none."""
        strategy = self.controller.update_strategy
        if strategy is None or self.rolling is None or self.has_fixed_rolling:
            return None
        return "spec", strategy.field, strategy.parameters, "maxUnavailable"

    @property
    def least_replicas(self) -> int:
        """The fewest replicas at which it may stay. It is 0 for one that its autoscaler may scale to zero."""
        scaler = self.autoscaler
        if scaler is None or scaler.leaves_alone(self.replicas):
            return self.replicas
        return scaler.least if scaler.idle is None else scaler.idle

    @property
    def most_replicas(self) -> int:
        """The most replicas that its autoscaler may give it."""
        scaler = self.autoscaler
        if scaler is None or scaler.leaves_alone(self.replicas):
            return self.replicas
        return scaler.most

    @property
    def kind(self) -> str:
        """The kind's name, for messages. To tell kinds apart, ask `controller`."""
        return self.controller.kind.kind

    @property
    def identity(self) -> Identity:
        return Identity(self.controller.kind, self.namespace, self.name)

    @property
    def spread_selector(self) -> SpreadSelector | None:
        if self.controller.spreads_by_default and self.selector:
            return SpreadSelector(self.kind, self.namespace, self.name, self.selector)
        return None

    @property
    def made_up_hash(self) -> str:
        return made_up_hash(self.kind, self.name)

    def per_template(self) -> list["Workload"]:
        """For each of its templates, the workload with the `template`, `spec_path` and `replicas` of that one."""
        if not self.controller.has_roles:
            return [self]
        views: dict[FieldPath, Workload] = {}
        for role in self.roles:
            earlier = views[role.spec_path].replicas if role.spec_path in views else 0
            replicas = earlier + role.replicas
            views[role.spec_path] = replace(self, template=role.template, spec_path=role.spec_path, replicas=replicas)
        return list(views.values())

    def has_same_template(self, other: "Workload") -> bool:
        """Whether the two make the same pods, apart from the labels that controllers add."""
        known_bits = self.fingerprint_mask & other.fingerprint_mask
        if self.fingerprint & known_bits != other.fingerprint & known_bits:
            return False
        if None not in (self.references, other.references) and self.references != other.references:
            return False
        if self.controller.has_roles:
            return self._roles_as_written() == other._roles_as_written()
        return self._template_as_written() == other._template_as_written()

    def _roles_as_written(self) -> tuple[bool, dict[str, tuple[Pod, PodSpec]]]:
        """Suspending such a workload removes its pods, so that counts as a change too."""
        return self.suspended, {role.name: (role.template, role.pod.spec) for role in self.roles}

    def _template_as_written(self) -> Pod:
        labels = {key: value for key, value in self.template.labels.items() if not self.controller.adds_label(key)}
        return replace(self.template, labels=Labels(labels))


class Reconciliation(Struct, kw_only=True):
    """What a controller sees when it is asked for one workload's pods, and where it adds other objects."""

    living: list[Pod]
    """The workload's pods that have neither finished nor begun to terminate."""
    succeeded: list[Pod]
    children: list[Workload]
    """The workloads that it owns."""
    template_changed: bool
    """A file changes the template that the cluster has, so the old pods have been left out."""
    names: PodNames
    admit: Callable[[Pod], Pod]
    daemon_nodes: Callable[[PodSpec], list[str]]
    """The nodes on which a DaemonSet would put such a pod."""
    claims: list[Claim]
    spread_selectors: list[SpreadSelector]
    objects: list[ClusterObject]
    """For the sizes and PodGroups of the workloads that it would make."""
    spec_path: FieldPath
    """That of the template whose pods are being made."""

    @property
    def revision(self) -> str | None:
        """The controller-revision-hash of the last living pod."""
        return self.living[-1].labels.get(REVISION_HASH) if self.living else None


class Controller:
    """All that kubenear knows of one workload kind. The defaults are those of a kind that keeps N identical pods."""

    kind: GroupKind
    version: str = "v1"
    other_versions: tuple[str, ...] = ()
    namespaced = True
    plural: str
    short_name: str
    """As kubectl takes it."""
    owns: "Controller | None" = None
    """The controller of the workloads through which it makes its pods, if it does not own them itself."""
    scales_children = False
    """It sets the replicas of the workloads that it owns, so their pods are counted as its own."""
    has_scale = True
    """`spec.replicas` says how many pods it has."""
    size_fields = "replicas"
    """What a user raises to get more pods at once."""
    has_roles = False
    """It may have several templates."""
    one_per_node = False
    has_stable_names = False
    """A replacement takes the name of the lost pod, so it is made only when that pod is gone."""
    applies_template_changes = True
    """False if its pods stay as they are when the template changes."""
    update_strategy: UpdateStrategy | None = None
    """None unless its updates have a maxSurge and a maxUnavailable."""
    spreads_by_default = False
    """kube-scheduler's default topology spread uses its selector."""
    revision_label = TEMPLATE_HASH
    """The label that tells the pods of one revision of its template from those of another."""
    spec_shape = known_fields.WORKLOAD_SPEC
    snapshot_fields: Fields = WORKLOAD
    """What a snapshot keeps of it. This must cover all that `read` looks at."""
    sized_by: Fields | None = None
    """The fields that `read_size` looks at. None if the kind has no size of its own."""

    def read(self, header: Header) -> Workload:
        reading = header.root.reading
        errors = reading.errors
        root, idle = self._spec_holder(header)
        spec = root.section("spec", self.spec_shape)
        template = with_workload_marks(read_template(spec, header.namespace), header)
        fingerprint = template_fingerprint(spec) if reading.errors == errors else 0
        warn_of_misplaced_annotations(header)
        replicas = self._read_replicas(root, spec)
        return Workload(
            controller=self,
            namespace=header.namespace,
            name=header.name,
            replicas=0 if idle else replicas,
            selector=self._read_selector(spec, template.labels, errors),
            template=template,
            spec_path=(*spec.path, "template", "spec"),
            fingerprint=fingerprint,
            references=references_checksum(spec),
            owner=header.controller(NO_LABELS),
            first_ordinal=spec.section("ordinals").integer("start", 0),
            claim_templates=tuple(map(read_claim_template, spec.sections("volumeClaimTemplates"))),
            indexed=spec.text("completionMode") == "Indexed",
            rolling=read_rolling(spec, self.update_strategy) if self.update_strategy else None,
            paused=spec.value.get("paused") is True,
            one_at_a_time=self._is_ordered(spec),
            awaits_termination=spec.value.get("podReplacementPolicy") == "Failed" or spec.has("podFailurePolicy"),
            leaves_replicas_out=not spec.has("replicas"),
            is_being_deleted=header.deleting,
        )

    def read_size(self, header: Header) -> WorkloadSize:
        """What `group-size: auto` stands for in its pods. Only a kind with `sized_by` can tell."""
        raise NotImplementedError

    def can_grow(self, workload: Workload) -> bool:
        """Whether `missing_pods` makes more pods when the workload's `replicas` is raised."""
        return True

    def role_name(self, pod: Pod) -> str:
        """Which of its workload's roles the pod has, going by its labels."""
        return ""

    def read_spread_selector(self, header: Header) -> SpreadSelector | None:
        """The `spread_selector` of the workload that `read` returns. Of the template, only the labels are read."""
        errors, spec = header.root.reading.errors, header.root.section("spec")
        labels = read_labels(spec.section("template").section("metadata"), "labels")
        selector = self._read_selector(spec, labels, errors)
        return SpreadSelector(self.kind.kind, header.namespace, header.name, selector) if selector else None

    def missing_pods(self, workload: Workload, state: Reconciliation) -> Iterable[Pod]:
        """The admitted pods that it would make now. `state.admit` may raise RejectedError."""
        missing = workload.replicas - len(state.living)
        if missing <= 0:
            return
        pod = state.admit(self._new_pod(workload, state))
        indexes = free_indexes([*state.living, *state.succeeded], workload.completed_indexes)
        for index, name in zip(
            indexes, islice(state.names.free(workload.namespace, workload.name), missing), strict=False
        ):
            labels = Labels(pod.labels | {COMPLETION_INDEX: str(index)}) if workload.indexed else pod.labels
            yield replace(pod, name=name, labels=labels)

    def stable_names(self, workload: Workload) -> list[str]:
        """The names that its pods must have, and that no other workload's pod may take."""
        return []

    def pods_at_once(self, workload: Workload, written: object) -> int | None:
        """How many pods it makes before any runs, going by the object as written. None if that does not say."""
        if workload.one_at_a_time:
            return 1
        return workload.replicas if self.has_scale and dig(written, ("spec", "replicas")) else None

    def adoption_selector(self, workload: Workload) -> Selector | None:
        """Which pods without an owner count as the workload's."""
        return workload.selector

    def adds_label(self, key: str) -> bool:
        """Whether Kubernetes, and not the author, puts this label in a template."""
        return key in (TEMPLATE_HASH, ROLLOUT_HASH)

    def planned_child(self, workload: Workload) -> Workload | None:
        """The workload that the pods of `missing_pods` name as their owner, if it has this workload's own name."""
        return None

    def parent_name(self, child: Owner) -> str:
        """The name of the workload of this kind that would own `child`, for when `child` is not in the input."""
        return ""

    def _new_pod(self, workload: Workload, state: Reconciliation) -> Pod:
        """One more replica, without its name and before admission."""
        template = workload.template
        return replace(template, owner=owner_of(self.kind, workload.name, template.labels))

    def _spec_holder(self, header: Header) -> tuple[Field, bool]:
        """The mapping whose `spec` has the pod template, and whether the workload is idle, and so wants no pods."""
        return header.root, header.deleting

    def _read_replicas(self, root: Field, spec: Field) -> int:
        return spec.integer("replicas", 1, high=MOST_PODS)

    def _read_selector(self, spec: Field, template_labels: Labels, errors: int) -> Selector | None:
        """`errors` is how many the reading had before this object. A faulty template is not compared."""
        selector = read_selector(spec, "selector")
        if selector is None:
            message = "is missing, so the API server would reject this"
            spec.warn(message, "selector", code="invalid-field", fix="the template's labels stand in for it")
            return Selector.of(template_labels)
        if spec.reading.errors == errors and not selector.matches(template_labels):
            spec.error("does not match the labels of the template", "selector")
        return selector

    def _is_ordered(self, spec: Field) -> bool:
        return False
