"""Findings about the input, and the errors that stop a command."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Severity = Literal["error", "warning", "note"]


class Diagnostic(Struct, frozen=True):
    """One finding. The parts of its place that do not apply are None."""

    severity: Severity
    message: str
    """The whole text: the problem, and then the fix if there is one."""
    file: str | None = None
    line: int | None = None
    object: str | None = None
    """`Kind/NAMESPACE/NAME` or `Kind/NAME`."""
    field: str | None = None
    code: str | None = None
    """What sort of mistake it is, where `lint` has to tell."""
    fix: str | None = None
    """What to do about it. Every finding that `lint` can report has its advice here."""

    def with_fix(self, fix: str | None) -> "Diagnostic":
        """This finding with a fix, which also ends its message. An empty fix changes nothing."""
        return replace(self, message=f"{self.message}; {fix}", fix=fix) if fix else self

    @property
    def problem(self) -> str:
        """The message as it was before `with_fix`."""
        return self.message.removesuffix(f"; {self.fix}") if self.fix else self.message

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return ": ".join(part for part in (place, self.object, self.field, self.message) if part)


class KubenearError(Exception):
    """The base of the errors that mean "could not run". A pod that does not fit is a result, not an error."""


class InputError(KubenearError):
    """The input cannot be used. `diagnostics` holds every finding, warnings included."""

    def __init__(self, diagnostics: Iterable[Diagnostic] | str) -> None:
        self.diagnostics = (Diagnostic("error", diagnostics),) if isinstance(diagnostics, str) else tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(str(each) for each in self.diagnostics if each.severity == "error")


class ClusterError(KubenearError):
    """The cluster could not be reached, or refused a request."""

    retry_after: int | None = None
    """The seconds that the server asked us to wait."""

    @property
    def is_transient(self) -> bool:
        """Whether the same request may succeed later. That is so whenever the server did not answer."""
        return True


class SourceError(KubenearError):
    """A server that a network is imported from could not be reached, refused, or gave less than the whole."""


def closest(word: str, known: Iterable[str], cutoff: float = 0.75) -> str | None:
    """The known word that `word` is probably a slip for."""
    by_lower = {each.lower(): each for each in known}
    found = get_close_matches(word.lower()[:300], by_lower, n=1, cutoff=cutoff)
    return by_lower[found[0]] if found else None


def suggestion(word: str, known: Iterable[str]) -> str | None:
    """A fix that names the known word that was probably meant."""
    meant = closest(word, known)
    return f"did you mean {meant}?" if meant else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suggestion to end a message with, or nothing."""
    fix = suggestion(word, known)
    return f"; {fix}" if fix else ""


def quoted(text: str) -> str:
    """A user's text inside a message, cut short if it is long."""
    return f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."'


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {plural(noun)}"


def plural(noun: str) -> str:
    return f"{noun}es" if noun.endswith(("ch", "s", "x")) else f"{noun}s"


def level_noun(key: str) -> str:
    """What one domain of a level is called: `rack` for `node.topology/rack`."""
    return key.rpartition("/")[2].replace("hostname", "host")


def some(names: Iterable[str], most: int = 3) -> str:
    """The first few names, and how many are left out."""
    listed = list(names)
    return some_of(listed[:most], len(listed))


def some_of(first: Sequence[str], count: int) -> str:
    """The first few of `count` names, and how many are left out."""
    shown = ", ".join(first)
    return shown if count <= len(first) else f"{shown} and {count - len(first):,} more"
