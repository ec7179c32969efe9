"""All the objects of one question, from files and from a cluster, and the inventory that they add up to."""

from collections.abc import Callable, Sequence
from functools import cache, partial

from msgspec.structs import replace

from kubenear.manifests import omissions
from kubenear.manifests.admission import Admission, RejectedError
from kubenear.manifests.admission_plugins import PluginChoice, running_plugins
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.expansion import Expansion
from kubenear.manifests.controllers.families import Families
from kubenear.manifests.controllers.registry import controller_of
from kubenear.manifests.creation import Batch, Creation
from kubenear.manifests.device_admission import device_objects
from kubenear.manifests.entries import Entry, may_make_pods
from kubenear.manifests.from_files import FileReader
from kubenear.manifests.gaps import absent_kinds
from kubenear.manifests.leniency import LENIENT_KINDS, as_warning
from kubenear.manifests.plugin_notes import plugin_notes
from kubenear.manifests.quotas import refused
from kubenear.manifests.readers import matrix
from kubenear.manifests.readers.compute_domains import compute_domain_template
from kubenear.manifests.readers.field import Field, Keep, Reading
from kubenear.manifests.readers.gated_fields import settle_release
from kubenear.manifests.readers.kueue import KueueTopologies, is_kueue_topology
from kubenear.manifests.runtimes import join_runtimes
from kubenear.manifests.scaling import settle_replicas
from kubenear.manifests.snapshot import is_snapshot, read_gaps, read_snapshot
from kubenear.manifests.sources import Sources
from kubenear.manifests.syntax.document import Document, FieldPath, dig
from kubenear.manifests.syntax.limits import MOST_DEPTH, MOST_PODS
from kubenear.manifests.syntax.parsing import parse
from kubenear.manifests.template_sources import join_template_sources
from kubenear.manifests.typed_objects import TypedObjects, by_type, surroundings
from kubenear.model.devices import ResourceClaimTemplate
from kubenear.model.diagnostic import Diagnostic, some
from kubenear.model.gaps import Gaps
from kubenear.model.identity import NODE, PERSISTENT_VOLUME, POD, GroupKind, Identity, api_group
from kubenear.model.inventory import Inventory
from kubenear.model.network import Matrix
from kubenear.model.node import Node
from kubenear.model.node_pools import NodePool
from kubenear.model.pod import Pod, PodSpec
from kubenear.results.placement import LeftOut, Progress

DaemonNodes = Callable[[Sequence[Node]], Callable[[PodSpec], list[str]]]

_PROGRESS_EVERY = 1024


def _written_kind(document: Document) -> GroupKind:
    return GroupKind(api_group(str(dig(document.value, ("apiVersion",)))), str(dig(document.value, ("kind",))))


def _is_workload(entry: Entry) -> bool:
    return isinstance(entry.value, Workload)


def _frees_its_name(pod: Pod) -> bool:
    """A controller with stable names deletes a finished pod, and makes it again under the same name."""
    controller = controller_of(pod.owner) if pod.finished else None
    return controller is not None and controller.has_stable_names


def _self_bound(batches: list[Batch], pods: list[Pod]) -> tuple[Pod, ...]:
    keys = {pod.key for batch in batches if batch.workload for pod in batch.pods if pod.node}
    return tuple(pod for pod in pods if pod.node and pod.key in keys) if keys else ()


class Catalog:
    """Reading never raises for bad input. It adds to `findings`, and the caller decides what is fatal."""

    def __init__(self, namespace: str = "default", keep: Keep | None = None) -> None:
        self.namespace = namespace
        self._reading = Reading(keep=keep)
        self.versions = self._reading.versions
        """What is known of the cluster's Kubernetes version. Set it before `inventory`."""
        self.plugin_choice = PluginChoice()
        """Set it before `inventory` too."""
        self.gaps = Gaps()
        """What may not be listed and, after `inventory`, what the files plainly lack."""
        self._reader = FileReader(self._reading, namespace)
        self.sources: Sources | None = None
        """Set by `inventory`, if there is a `keep`."""
        self._other_objects: list[Document] = []
        self._compute_domains: list[ResourceClaimTemplate] = []
        self._other_workloads: list[Document] = []
        self.left_out: list[LeftOut] = []
        """The objects that may make pods, of which none is planned. It is complete after `inventory`."""
        self._written: dict[Identity, Entry] = {}
        self._served: dict[Identity, Entry] = {}
        self._templates_before: dict[Identity, Entry] = {}
        """The cluster's workloads, with the templates that they have before the files are applied."""
        self._has_snapshot = False
        self.kueue = KueueTopologies()
        self.documents = 0
        """How many objects the files held, of any kind."""

    @property
    def findings(self) -> list[Diagnostic]:
        return self._reading.findings

    def report(self, finding: Diagnostic) -> None:
        self._reading.report(finding)

    def add_file(self, data: bytes, file: str, progress: Progress | None = None) -> None:
        parsed, total = parse(data, file)
        for done, each in enumerate(parsed):
            if progress and done % _PROGRESS_EVERY == 0:
                progress(f"Reading {file}", done, total)
            if isinstance(each, Diagnostic):
                self.report(each)
                continue
            self.documents += 1
            try:
                self._add_document(each)
            except RecursionError:  # JSON can be parsed a few levels deeper than it can then be walked.
                self.report(each.finding("error", f"nested more than {MOST_DEPTH} levels deep"))

    def _add_document(self, document: Document) -> None:
        kind = document.value.get("kind") if isinstance(document.value, dict) else None
        if kind == POD.kind:  # Most documents are, and they need none of the tests below.
            self._add_object(document)
        elif is_snapshot(document):
            self._add_snapshot(document)
        elif is_kueue_topology(document):
            self.kueue.add(document)
        elif template := compute_domain_template(document, self.namespace):
            self._compute_domains.append(template)
        else:
            before = len(self.findings)
            self._add_object(document)
            if kind in LENIENT_KINDS:
                self.findings[before:] = map(as_warning, self.findings[before:])

    def _add_object(self, document: Document) -> None:
        entry = self._reader.read(document)
        if entry is None:
            if may_make_pods(document.value):
                self.left_out.append(omissions.of_other_kind(document))
                self._other_workloads.append(document)
            if self._reading.keep and self._reading.keep(_written_kind(document), None):
                self._other_objects.append(document)
            return
        first = self._written.setdefault(entry.identity, entry)
        if first is not entry:
            place = f"{first.document.file}:{first.document.line(())}"
            self.report(document.finding("error", "is defined twice").with_fix(f"the first is at {place}"))

    def add_served(self, entry: Entry) -> None:
        self._served[entry.identity] = entry

    def _add_snapshot(self, document: Document) -> None:
        if self._served:
            self.report(document.finding("error", "there can be only one cluster: one snapshot, or --live"))
            return
        # Mistakes in the header are reported by `read_snapshot`.
        self.gaps = read_gaps(Field(document.value, document, Reading()))
        for entry in read_snapshot(document, self._reading):
            self.add_served(entry)
        self._has_snapshot = True

    @property
    def served_pending(self) -> frozenset[str]:
        """The keys of the pending pods that are the cluster's, and not from the files."""
        pods = (entry.value for key, entry in self._served.items() if key.kind == POD and key not in self._written)
        return frozenset(pod.key for pod in pods if pod.pending)

    @property
    def has_subject(self) -> bool:
        """Whether the files hold a node, a pod, a workload or a snapshot."""
        return self._has_snapshot or any(
            isinstance(each.value, Node | Pod | Workload) for each in self._written.values()
        )

    @property
    def added_volumes(self) -> frozenset[str]:
        """The names of the volumes that the files add to a cluster."""
        added = (key for key in self._written if key.kind == PERSISTENT_VOLUME and key not in self._served)
        return frozenset(key.name for key in added) if self.has_cluster else frozenset()

    @property
    def has_cluster(self) -> bool:
        return self._has_snapshot or bool(self._served)

    def of_cluster_alone(self) -> "Catalog":
        """A catalog of the cluster's objects, without the files. Call it before `inventory`."""
        alone = Catalog(self.namespace, self._reading.keep)
        alone.versions = alone._reading.versions = self.versions
        alone.plugin_choice, alone.gaps = self.plugin_choice, self.gaps
        alone._served = {identity: replace(entry) for identity, entry in self._served.items()}
        return alone

    def inventory(self, daemon_nodes: DaemonNodes) -> Inventory:
        """The files laid over the cluster, with workloads expanded and new pods admitted."""
        self._join_runtimes()
        self._join_template_sources()
        entries = [entry for key, entry in self._served.items() if key not in self._written]
        entries += [entry for entry in self._written.values() if not entry.faulty]
        self.findings.extend(settle_replicas(entries, self._served))
        objects = by_type(entries, self._served)
        release, lacking = settle_release(self._reading, objects.nodes)
        if not self._served:
            self.gaps = replace(self.gaps, absent=absent_kinds(objects))
        plugins = running_plugins(self.plugin_choice, objects.nodes, objects.pods)
        admission = Admission(objects.others, objects.pods, release, lacking, plugins, self.gaps)
        batches, expansion = self._expand(entries, objects, admission, daemon_nodes)
        creation = self.sources.creation if self.sources else Creation(admission)
        pods = creation.create_all(entries, self._served, batches, expansion.claims, self.report)
        self.findings.extend(plugin_notes(admission, objects.nodes, objects.pods, self._written))
        sketches = [node.name for node in objects.nodes if node.allocatable is None]
        if sketches:
            message = f"no status, so unlimited resources and the name as hostname label: node {some(sketches)}"
            self.report(Diagnostic("note", message))
        cluster_objects = surroundings(objects, expansion, admission, creation.refused_claims)
        cluster_objects += device_objects(
            self._served, self._written, self._compute_domains, pods, release, self.report
        )
        pools = tuple(each for each in objects.others if isinstance(each, NodePool))
        return Inventory(
            nodes=objects.nodes,
            pods=pods,
            objects=cluster_objects,
            matrix=self._chosen_matrix(),
            release=release,
            self_bound=_self_bound(batches, pods),
            node_sources=() if self.gaps.hides(NODE) and not objects.nodes else pools,
        )

    def _join_runtimes(self) -> None:
        every = self._served | self._written
        # A served TrainJob that a file replaces is joined too, since the two are compared.
        join_runtimes([self._served[key] for key in self._written if key in self._served], every)
        for finding in join_runtimes(every.values(), every):
            self.report(finding)

    def _join_template_sources(self) -> None:
        """A served Rollout gets the template of the files, so applying a Deployment can change it too."""
        self._templates_before = {key: replace(entry) for key, entry in self._served.items() if _is_workload(entry)}
        list(join_template_sources(self._templates_before))
        self.left_out += join_template_sources(self._served | self._written)

    def _chosen_matrix(self) -> Matrix | None:
        for identity in (matrix.RESOURCE, matrix.CONFIG_MAP):
            if entry := self._written.get(identity) or self._served.get(identity):
                chosen: Matrix = entry.value
                return chosen
        return None

    def _expand(
        self, entries: list[Entry], objects: TypedObjects, admission: Admission, daemon_nodes: DaemonNodes
    ) -> tuple[list[Batch], Expansion]:
        """The pods that there will be, in the order of the objects that make them."""
        # Without workloads, nothing asks which pods exist, and indexing them would be wasted.
        existing = objects.pods if objects.workloads else []
        families = Families(objects.workloads, existing)
        superseded = self._superseded(families)
        removed = {id(pod) for pods in superseded.values() for pod in pods}
        if self._reading.for_advice:
            every = self._served | self._written
            self.sources = Sources(every, admission, superseded, self._other_objects, has_cluster=bool(self._served))
            self.sources.gaps = self.gaps
            self.sources.namespace, self.sources.other_workloads = self.namespace, self._other_workloads
        remaining = [pod for pod in existing if id(pod) not in removed and not _frees_its_name(pod)]
        allowed = cache(partial(daemon_nodes, objects.nodes))
        expansion = Expansion(families, remaining, lambda spec: allowed()(spec))
        if self._too_many(entries, families, len(objects.nodes)):
            return [], expansion
        for workload in objects.workloads:
            if not (workload.suspended or families.is_managed(workload)):
                expansion.reserve_names(workload)
        batches = []
        for entry in entries:
            value = entry.value
            if isinstance(value, Pod) and id(value) not in removed:
                batches.append(self._batch_of_pod(entry, admission))
            elif isinstance(value, Workload) and not (superseded and families.is_below(value, superseded)):
                pods = self._missing_pods(entry, expansion, admission, entry.identity in superseded)
                batches.append(Batch(pods, True, value))
                if omission := omissions.of_workload(value, families):
                    self.left_out.append(omission)
        return batches, expansion

    def _batch_of_pod(self, entry: Entry, admission: Admission) -> Batch:
        """Nothing refuses a pod that exists."""
        pod = self._admitted(entry.value, entry.document, admission)
        if entry.value.pending and not (pod.uid or entry.identity in self._served):
            return Batch((pod,), True)
        return Batch([replace(refused(pod, None), node=entry.value.node) if pod.spec.refusal else pod], False)

    def _missing_pods(self, entry: Entry, expansion: Expansion, admission: Admission, is_changed: bool) -> list[Pod]:
        workload: Workload = entry.value
        if entry.faulty and workload.template_source:
            return []
        if entry.faulty and workload.controller.has_roles:
            self.left_out.append(omissions.of_unreadable(workload))
            return []
        try:
            pods = list(expansion.missing_pods(workload, admission.pod, is_changed))
        except RejectedError as error:
            holder = workload.template_holder or workload.template_source or entry.identity
            self._rejected((self._written.get(holder) or self._served[holder]).document, expansion.spec_path, error)
            return []
        if pods:
            for note in omissions.assumptions(workload, entry.document):
                self.report(note)
        return pods

    def _superseded(self, families: Families) -> dict[Identity, list[Pod]]:
        """For each of the cluster's workloads whose template a file changes, the pods that it has now."""
        superseded = {}
        for identity, before in self._templates_before.items():
            entry = self._written.get(identity) or self._served[identity]
            may_differ = identity in self._written or entry.value.template_source
            is_skipped = entry.faulty and entry.value.kind in LENIENT_KINDS
            if may_differ and not is_skipped and not entry.value.has_same_template(before.value):
                superseded[identity] = families.pods(entry.value)
        return superseded

    def _too_many(self, entries: list[Entry], families: Families, node_count: int) -> bool:
        """Report the workload that takes the total past MOST_PODS, if one does."""
        total = 0
        for entry in entries:
            workload = entry.value
            if isinstance(workload, Workload) and not (workload.suspended or families.is_managed(workload)):
                total += node_count if workload.controller.one_per_node else workload.replicas
                if total > MOST_PODS:
                    self.report(entry.document.finding("error", f"takes the workloads past {MOST_PODS:,} pods in all"))
                    return True
        return False

    def _admitted(self, pod: Pod, document: Document, admission: Admission) -> Pod:
        """A pod with a uid has been through a server. One that already runs is counted, whatever is wrong."""
        if document.file is None or (pod.uid and pod.spec.priority is not None):
            return pod
        try:
            return admission.pod(pod)
        except RejectedError as error:
            self._rejected(document, ("spec",), error, fatal=pod.pending)
            return pod

    def _rejected(self, document: Document, path: FieldPath, error: RejectedError, fatal: bool = True) -> None:
        fatal = fatal and document.file is not None
        finding = document.finding("error" if fatal else "warning", str(error), (*path, error.field), error.code)
        self.report(finding.with_fix(error.fix))
