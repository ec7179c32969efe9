"""The words for the running groups that preemption takes members from."""

from collections.abc import Iterable


def broken_groups_text(names: Iterable[str]) -> str:
    """A sentence that names each of the groups once, however many they are. It is empty if there are none."""
    distinct = sorted(set(names))
    if not distinct:
        return ""
    if len(distinct) == 1:
        return f"That breaks the running group {distinct[0]}."
    return f"That breaks the running groups {', '.join(distinct[:-1])} and {distinct[-1]}."
