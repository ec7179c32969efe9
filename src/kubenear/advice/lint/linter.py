"""Which objects are linted, and with which rules."""

from collections.abc import Hashable

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.lint import (
    annotations,
    api_validation,
    budgets,
    calls,
    creation,
    devices,
    groups,
    object_validation,
    placement,
    rollouts,
    starting,
    templates,
    terms,
    values,
)
from kubenear.advice.lint.selectors import Selectors
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.registry import owner_identity
from kubenear.manifests.entries import Entry
from kubenear.manifests.sources import Sources
from kubenear.manifests.syntax.document import dig
from kubenear.model.inventory import DisruptionBudget
from kubenear.model.pod import Pod
from kubenear.model.storage import Claim


class Linter:
    """Applies the rules to the pods, workloads, claims and budgets of one input.

    `has_extender` and `knows_levels` are what the user has said: that kube-scheduler calls the extender, and which
    levels the cluster has. The input may show either by itself.
    """

    def __init__(self, context: AdviceContext, has_extender: bool, knows_levels: bool) -> None:
        self._context = context
        self.has_nodes = len(context.cluster.nodes) > 0
        """Whether the rules that need nodes can run."""
        self._knows_levels = knows_levels or self.has_nodes or context.cluster.matrix is not None
        self._has_extender = has_extender or annotations.declares_extender(context)
        self._empty = placement.emptied(context)
        self._placement_remarks: dict[Hashable, list[Remark]] = {}
        self._subjects: dict[int, list[Subject]] = {}
        """By the id of their entry."""
        lintable = []
        of_other_kinds, self.diagnostics = templates.of_other_kinds(context.sources)
        """What is wrong in the templates of unknown kinds, which no other command reads."""
        self.every_entry = [*context.sources.entries.values(), *of_other_kinds]
        for entry in self.every_entry:
            if entry.document.value is None:
                continue
            if subjects := _subjects_of(entry, context.sources):
                self._subjects[id(entry)] = subjects
            if subjects or isinstance(entry.value, DisruptionBudget | Claim | devices.LINTED):
                lintable.append(entry)
        self._all_subjects = [subject for subjects in self._subjects.values() for subject in subjects]
        self._selectors = Selectors(context, self._all_subjects)
        from_files = [entry for entry in lintable if entry.document.file is not None]
        self.entries = from_files or lintable
        """The objects to lint. Where files are laid over a cluster, they are those of the files."""

    def remarks(self, entry: Entry) -> Remarks:
        """All that the rules find in one of `entries`."""
        if isinstance(entry.value, Claim):
            yield from values.millibytes(entry.document, ("spec", "resources"))
        elif isinstance(entry.value, devices.LINTED):
            yield from devices.of_object(self._context, entry)
        elif isinstance(entry.value, DisruptionBudget):
            invalid = list(api_validation.of_budget(entry.document))
            yield from invalid
            if not (invalid or entry.faulty):
                yield from budgets.blocks_all(self._context, entry.value, self._all_subjects)
                yield from self._selectors.of_budget(entry.document, entry.value)
        elif isinstance(entry.value, Workload) and entry.value.template_holder:
            yield from self._of_train_job(entry, self._context.sources.entries[entry.value.template_holder])
        else:
            for subject in self._subjects[id(entry)]:
                yield from self._of_subject(subject)

    def _of_train_job(self, entry: Entry, runtime: Entry) -> Remarks:
        """What is reported of the runtime is not reported again of each job that uses it."""
        reported = list(self.remarks(runtime)) if any(each is runtime for each in self.entries) else []
        for subject in self._subjects[id(entry)]:
            for remark in self._of_subject(subject):
                if remark not in reported:
                    yield templates.at_train_job(remark, subject)

    def _of_subject(self, subject: Subject) -> Remarks:
        yield from values.sizes(subject)
        yield from values.unquoted(subject)
        # What could not be read is not what its author meant, and would only give false findings.
        if not subject.faulty:
            yield from self._of_pod(subject)

    def _of_pod(self, subject: Subject) -> Remarks:
        context = self._context
        impossible_terms = list(terms.impossible(subject))
        unreachable_size = list(groups.unreachable_size(context, subject, self._all_subjects))
        yield from api_validation.of_pod(subject)
        yield from api_validation.set_by_admission(subject, context.sources.admission)
        yield from object_validation.of_workload(subject)
        yield from impossible_terms
        yield from self._selectors.of_pod(subject)
        yield from terms.ored(subject)
        yield from terms.cordon(subject)
        yield from annotations.unusable(context, subject, self._knows_levels)
        yield from annotations.unserved(subject, self._has_extender)
        yield from calls.of_pod(context, subject)
        yield from groups.unusable(context, subject)
        yield from groups.shared_name(subject, self._all_subjects)
        yield from unreachable_size
        yield from devices.of_pod(context, subject)
        refusals = list(creation.refusals(context, subject))
        yield from refusals
        if not self.has_nodes:
            yield from creation.surge_refused(context, subject)
            return
        unknown_domains = list(annotations.unknown_domains(context, subject))
        yield from unknown_domains
        pod = self._admitted(subject.pod)
        if pod is None or pod.spec.refusal:
            return
        yield from starting.of_pod(context, self._empty, subject, pod, self._all_subjects)
        # A mistake that has been reported is not reported again by what follows from it.
        for remark in self._on_nodes(subject, pod):
            if remark.rule == placement.NO_NODE_FITS and (impossible_terms or unknown_domains):
                continue
            yield remark
        if not (unreachable_size or refusals):
            yield from rollouts.deadlock(context, subject)

    def _admitted(self, pod: Pod) -> Pod | None:
        """The pod as the API server would store it, or None if it would be refused or that is not known.

        A PriorityClass that is not in the input makes no difference to where a pod may go. A RuntimeClass does.
        """
        runtime = pod.spec.runtime_class
        if runtime and not pod.uid and runtime not in self._context.sources.admission.runtimes:
            return None
        without_priority = replace(pod, spec=replace(pod.spec, priority_class="", priority=0))
        return without_priority if pod.uid else self._context.sources.admitted(without_priority)

    def _on_nodes(self, subject: Subject, pod: Pod) -> list[Remark]:
        if subject.workload:
            return list(placement.on_nodes(self._empty, subject, pod))
        # Bare pods with one signature get the same remarks, unless only one of them is bound by its nodeName.
        key = pod.signature, bool(pod.node)
        if key not in self._placement_remarks:
            self._placement_remarks[key] = list(placement.on_nodes(self._empty, subject, pod))
        return self._placement_remarks[key]


def _subjects_of(entry: Entry, sources: Sources) -> list[Subject]:
    """An unfinished pod, or each template of a workload, unless a controller of the input has made the object."""
    value = entry.value
    if isinstance(value, Pod):
        if value.finished or sources.workload_of(value):
            return []
        return [Subject(entry.document, value, None, entry.faulty)]
    if not isinstance(value, Workload):
        return []
    if value.owner and owner_identity(value.owner, value.namespace) in sources.entries:
        return []
    document, subjects = templates.document_with_templates(entry, sources), []
    for workload in value.per_template():
        if workload.controller.has_roles and dig(document.value, workload.spec_path[:-1]) is None:
            continue  # The controller supplies this template.
        if workload.suspended:
            # What resumes it may also give it tolerations, or bring up nodes for it.
            workload = replace(workload, replicas=0)
        subjects.append(Subject(document, workload.template, workload, entry.faulty))
    return subjects
