"""Short forms of names and of the engine's messages. No other module of the package looks inside a message.

They rely on kube-scheduler's wording, which the engine's messages must match. Any other message is left whole.
"""

import re
from collections.abc import Sequence

from kubenear.results.placement import Reason

_LONGEST_WHOLE_NAME = 20
_BEFORE_A_WORD = re.compile(r"(?=[-._/])")
_KEY_PREFIX = re.compile(r"(?<=^spread over )[^ ]*/")


def briefly(reason: Reason) -> str:
    """The detail alone, except that a lack of a resource needs the resource's name, which only its message has."""
    if reason.detail and reason.message.startswith("Insufficient "):
        return f"{reason.message.removeprefix('Insufficient ')} {reason.detail}"
    return reason.detail or reason.message


def without_subject(message: str) -> str:
    """A filter's message, for a line that has already named or counted the nodes."""
    return message.removeprefix("node(s) ")


def distinct_parts(names: Sequence[str]) -> dict[str, str]:
    """A short form of each name. The long ones lose the words that all of them end or begin with, so they still differ.

    A beginning is dropped only if they would otherwise stay long.
    """
    short = {name: name for name in names}
    words = {name: _BEFORE_A_WORD.split(name) for name in names if len(name) > _LONGEST_WHOLE_NAME}
    if len(words) < 2:
        return short
    spare = min(map(len, words.values())) - 1
    tail = min(spare, _shared_words([each[::-1] for each in words.values()]))
    kept = {name: each[: len(each) - tail] for name, each in words.items()}
    head = 0
    if any(len("".join(each)) > _LONGEST_WHOLE_NAME for each in kept.values()):
        head = min(spare - tail, _shared_words(list(kept.values())))
    for name, each in kept.items():
        short[name] = f"{'…' if head else ''}{''.join(each[head:])}{'…' if tail else ''}"
    return short


def _shared_words(names: list[list[str]]) -> int:
    """How many words all of them begin with."""
    columns = list(zip(*names, strict=False))
    return next((at for at, words in enumerate(columns) if len(set(words)) > 1), len(columns))


def without_key_prefix(stage: str) -> str:
    """A stage of the funnel, with `spread over topology.kubernetes.io/zone` shortened to `spread over zone`."""
    return _KEY_PREFIX.sub("", stage)
