"""Sets of candidate domains as integers, so that a union, an intersection or a count is one operation."""

from typing import TypeAlias

import numpy as np

from kubenear.engine.arrays import Mask, Rows

DomainSet: TypeAlias = int
"""Bit `n` is set if the set has the domain at position `n` of `CandidateDomains.domains`."""


def set_of(mask: Mask) -> DomainSet:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def positions_in(domains: DomainSet) -> Rows:
    """The positions of the set's domains, in ascending order."""
    data = np.frombuffer(domains.to_bytes((domains.bit_length() + 7) // 8, "little"), dtype=np.uint8)
    return np.unpackbits(data, bitorder="little").nonzero()[0]


def first_position(domains: DomainSet) -> int:
    """The lowest position in a set that is not empty."""
    return (domains & -domains).bit_length() - 1
