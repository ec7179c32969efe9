"""A network under the names that its source gives it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from kubenear.model.diagnostic import Diagnostic, InputError


class Name(NamedTuple):
    """`detail`, such as an id, distinguishes two things with the same text."""

    text: str
    detail: str = ""


Place = tuple[Name | None, ...]
"""A domain: its names at the levels from the widest down to its own. None where it lacks one."""


def place_of(path: str) -> Place:
    """The domain that a path such as `east/r1` names."""
    return tuple(Name(part.strip()) for part in path.split("/"))


@dataclass(frozen=True)
class Hub:
    """A vertex that is in no node's labels, such as a spine."""

    name: Name


Vertex = Place | Hub


@dataclass
class Fabric:
    levels: tuple[str, ...]
    """Label keys, widest first, without the hostname."""
    hosts: dict[str, Place] = field(default_factory=dict)
    links: dict[tuple[frozenset[Vertex], str | None], float] = field(default_factory=dict)
    """By their two ends and their metric, or None for the default one."""
    paths: bool | None = True
    """Whether distances add up along links. None leaves that to the metric."""
    switches: int = 0
    cluster_levels: tuple[str, ...] | None = None
    """For a source of distances alone, the levels that its names belong to, if they are known."""
    findings: list[Diagnostic] = field(default_factory=list)

    def link(self, one: Vertex, other: Vertex, distance: float = 1, metric: str | None = None) -> None:
        """If the pair already has a distance, the larger one is kept."""
        if one != other:
            key = frozenset((one, other)), metric
            self.links[key] = max(distance, self.links.get(key, 0))

    def rename(self, renamed: Callable[[Place], Place]) -> None:
        """Gives every domain the names that `renamed` returns for it. Hubs keep theirs."""
        self.hosts = {host: renamed(place) for host, place in self.hosts.items()}
        links, self.links = self.links, {}
        for (ends, metric), distance in links.items():
            one, other = (end if isinstance(end, Hub) else renamed(end) for end in ends)
            self.link(one, other, distance, metric)

    def warn(self, message: str) -> None:
        self.findings.append(Diagnostic("warning", message))

    def note(self, message: str) -> None:
        self.findings.append(Diagnostic("note", message))


def bad_input(message: str, file: str | None, line: int | None = None) -> InputError:
    return InputError([Diagnostic("error", message, file, line)])
