"""Rules about single values. They read the object as it is written, so they also run where it has other errors."""

import re
from contextlib import suppress

from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.manifests.readers.field import described
from kubenear.manifests.syntax.document import Document, FieldPath, dig
from kubenear.model.network import PREFIX
from kubenear.model.quantity import MEMORY, STORAGE, is_hugepages, parse_millis


def millibytes(document: Document, resources: FieldPath) -> Remarks:
    """The API server itself writes 0.1Gi as 107374182400m, which is no mistake."""
    for path in ((*resources, "requests"), (*resources, "limits")):
        amounts = dig(document.value, path)
        for name, value in amounts.items() if isinstance(amounts, dict) else ():
            found = re.fullmatch(r"([0-9.]+)m", value.strip()) if isinstance(value, str) else None
            with suppress(ValueError):
                if (
                    found
                    and (name in (MEMORY, STORAGE, "storage") or is_hugepages(name))
                    and 0 < (millis := parse_millis(value)) < 10**9
                ):
                    yield Remark(
                        "memory-in-millibytes",
                        (*path, name),
                        f"{value} is {millis / 1000:g} bytes: m means a thousandth",
                        f"write {found[1]}Mi",
                    )


def sizes(subject: Subject) -> Remarks:
    claims = [(*path, "spec") for path, _ in subject.items("spec", "volumeClaimTemplates")]
    for path in (*subject.containers(), subject.spec, *claims):
        yield from millibytes(subject.document, (*path, "resources"))


def unquoted(subject: Subject) -> Remarks:
    """In the maps of text that placement does not read."""
    maps: list[FieldPath] = [("metadata", "annotations")]
    maps += [("metadata", "labels"), subject.annotations] if subject.workload else []
    for path in maps:
        written = subject.at(*path)
        for key, value in written.items() if isinstance(written, dict) else ():
            if isinstance(value, bool | int | float) and not (path == subject.annotations and key.startswith(PREFIX)):
                yield Remark(
                    "unquoted-value", (*path, key), f"must be a string, not {described(value)}", "put it in quotes"
                )
