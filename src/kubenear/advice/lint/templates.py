"""The pod templates that are not where a known kind has its own: those of unknown kinds, and those of a TrainJob."""

from msgspec.structs import replace

from kubenear.advice.lint.subject import Remark, Subject
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.other_kinds import OtherKindController
from kubenear.manifests.controllers.train_job import job_set_document
from kubenear.manifests.entries import Entry
from kubenear.manifests.readers.field import Field, Reading
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.sources import Sources
from kubenear.manifests.syntax.document import Document
from kubenear.model.diagnostic import Diagnostic
from kubenear.model.identity import GroupKind, api_group


def of_other_kinds(sources: Sources) -> tuple[list[Entry], list[Diagnostic]]:
    """An entry for each object of an unknown kind that has pod templates, and the mistakes that reading them shows."""
    entries, reading = [], Reading()
    for document in sources.other_workloads:
        root, errors = Field(document.value, document, reading), reading.errors
        metadata = root.section("metadata")
        controller = OtherKindController(GroupKind(api_group(root.text("apiVersion")), root.text("kind")))
        name = metadata.text("name") or metadata.text("generateName")
        workload = controller.read(Header(root, metadata, metadata.text("namespace", sources.namespace), name))
        if workload.roles:
            entries.append(Entry(workload.identity, workload, document, reading.errors > errors))
    # Such a kind may allow fields in its templates that a pod does not have.
    return entries, [each for each in reading.findings if each.severity == "error" or each.code]


def document_with_templates(entry: Entry, sources: Sources) -> Document:
    """The entry's document. For a TrainJob it is one like its runtime's, with all that the TrainJob overrides."""
    workload: Workload = entry.value
    if not (workload.template_holder and workload.roles):
        return entry.document
    return Document({"spec": {"template": job_set_document(workload, sources.workloads[workload.template_holder])}})


def at_train_job(remark: Remark, subject: Subject) -> Remark:
    """A remark on one of a TrainJob's templates, moved to the TrainJob, which has no such path."""
    name = subject.at(*subject.spec[:-4], "name")
    return replace(remark, path=("spec",), message=f"in replicated job {name}: {remark.message}")
