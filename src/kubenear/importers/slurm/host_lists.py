"""Slurm's host lists, such as `r[1-2]n[08-10],login`."""

import re
from itertools import product
from math import prod

from kubenear.model.diagnostic import quoted

_MOST_NAMES = 1_000_000
_HOST = re.compile(r"(?:[^][,\s]|\[[^][]*\])+")
_RANGE = re.compile(r"\s*([0-9]{1,12})(?:-([0-9]{1,12}))?\s*")


def expand(hosts: str) -> list[str]:
    """The names in a host list such as `r[1-2]n[08-10],login`. Raises ValueError."""
    if _HOST.sub("", hosts).strip(", "):
        raise ValueError("its brackets do not pair up")
    names: list[str] = []
    for pattern in _HOST.findall(hosts):
        pieces = re.split(r"\[([^]]*)\]", pattern)
        choices = [_numbers(piece) if index % 2 else [piece] for index, piece in enumerate(pieces)]
        if len(names) + prod(map(len, choices)) > _MOST_NAMES:
            raise ValueError(f"it names more than {_MOST_NAMES:,} hosts")
        names += map("".join, product(*choices))
    return names


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for each in ranges.split(","):
        found = _RANGE.fullmatch(each)
        values = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not found or not values:
            raise ValueError(f"{quoted(each)} is not a number or a rising range")
        if len(numbers) + values[-1] - values[0] > _MOST_NAMES:
            raise ValueError(f"it names more than {_MOST_NAMES:,} hosts")
        numbers += (str(number).zfill(len(found[1])) for number in values)
    return numbers
