"""The rules that the authors of objects have switched off with an annotation."""

from collections.abc import Iterable

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.entries import Entry
from kubenear.manifests.snapshot_fields import LINT_IGNORE
from kubenear.manifests.syntax.document import FieldPath, dig
from kubenear.model.diagnostic import Diagnostic, did_you_mean, quoted
from kubenear.results.lint import RULES, LintFinding


class Waivers:
    """The rules that each object waives, in a comma-separated annotation on itself or on its pod template."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.warnings: list[Diagnostic] = []
        """One for each waived name that is not the name of a rule."""
        self._by_object: dict[str | None, set[str]] = {}
        for entry in entries:
            if entry.document.value:
                self._by_object[entry.document.object] = self._read(entry)

    def cover(self, finding: LintFinding) -> bool:
        """Whether the object of the finding waives its rule."""
        return finding.rule in self._by_object.get(finding.object, ())

    def _read(self, entry: Entry) -> set[str]:
        annotation: FieldPath = ("metadata", "annotations", LINT_IGNORE)
        paths = [annotation]
        if isinstance(entry.value, Workload):
            paths += [(*each.spec_path[:-1], *annotation) for each in entry.value.per_template()]
        waived = set()
        for path in paths:
            for item in str(dig(entry.document.value, path) or "").split(","):
                name = item.strip()
                if name in RULES:
                    waived.add(name)
                elif name:
                    message = f"there is no rule {quoted(name)}{did_you_mean(name, RULES)}"
                    self.warnings.append(entry.document.finding("warning", message, path))
        return waived
