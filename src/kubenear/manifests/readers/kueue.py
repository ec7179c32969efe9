"""The levels of a Kueue Topology in the files."""

from collections.abc import Sequence

from kubenear.manifests.readers.field import Field, Reading
from kubenear.manifests.readers.selectors import label_key
from kubenear.manifests.syntax.document import Document
from kubenear.model.diagnostic import Diagnostic, some
from kubenear.model.labels import HOSTNAME
from kubenear.model.network import DEFAULT_LEVELS
from kubenear.model.pod import Pod


def is_kueue_topology(document: Document) -> bool:
    value = document.value
    return (
        isinstance(value, dict)
        and value.get("kind") == "Topology"
        and str(value.get("apiVersion")).startswith("kueue.x-k8s.io/")
    )


class KueueTopologies:
    """A fault in one is told only if its levels would have been used."""

    def __init__(self) -> None:
        self._reading = Reading()
        self._found: dict[tuple[str, ...], str] = {}

    def add(self, document: Document) -> None:
        root = Field(document.value, document, self._reading)
        document.object = f"Topology/{root.section('metadata').text('name')}"
        keys = [label_key(each, "nodeLabel") for each in root.section("spec").sections("levels")]
        if not keys or len(set(keys)) < len(keys):
            root.section("spec").error("must list different node labels, widest first", "levels")
        self._found.setdefault(tuple(dict.fromkeys((*keys, HOSTNAME))), document.object)

    def levels(self, pods: Sequence[Pod], findings: list[Diagnostic]) -> tuple[str, ...] | None:
        if not self._found or self._reading.errors:
            findings += self._reading.findings
            return None
        (levels, name), *others = self._found.items()
        stated = {pod.network for pod in pods}
        used = {key for annotations in stated for term in annotations.nearness.terms for key in term.keys}
        if others:
            cause = f"{some(self._found.values())} have different levels"
        elif missing := [key for key in DEFAULT_LEVELS if key in used and key not in levels]:
            cause = f"pods measure at {missing[0]}, which {name} lacks"
        else:
            findings.append(Diagnostic("note", f"the levels are those of {name}: {','.join(levels)}"))
            return levels
        findings.append(Diagnostic("warning", f"the default levels stay, as {cause}; choose with --levels"))
        return None
