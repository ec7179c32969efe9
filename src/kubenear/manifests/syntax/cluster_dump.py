"""What `kubectl cluster-info dump` prints: lists of objects, with the logs of containers between them."""

import re

from kubenear.model.diagnostic import Diagnostic

_LOGS = re.compile(
    rb"^==== START logs for (container \S+ of pod \S+) ====\r?$.*?==== END logs for \1 ====", re.DOTALL | re.MULTILINE
)


def has_logs(data: bytes) -> bool:
    return b"\n==== START logs for container " in data


def without_logs(data: bytes) -> bytes:
    """The text with empty lines in place of the logs, so that every object keeps its line."""
    return _LOGS.sub(lambda found: b"\n" * found[0].count(b"\n"), data)


def note_on_dump(file: str) -> Diagnostic:
    message = (
        "a cluster-info dump has no StatefulSets, Jobs, volumes, budgets or quotas, "
        "and without --all-namespaces the pods of only two namespaces"
    )
    return Diagnostic("note", message, file).with_fix("`kubenear snapshot` saves all that is needed")
