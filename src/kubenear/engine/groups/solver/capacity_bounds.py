"""What a set of domains must add up to if the group is to fit in it. A set is an integer, with a bit for each."""

from collections.abc import Iterator

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.groups.solver.partial_assignment import ClassSet, PartialAssignment, Split, Survey
from kubenear.engine.groups.solver.partitions import nests, sums

IMPOSSIBLE = 1 << 40


def to_bits(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def from_bits(bits: int) -> Rows:
    data = np.frombuffer(bits.to_bytes((bits.bit_length() + 7) // 8, "little"), dtype=np.uint8)
    return np.unpackbits(data, bitorder="little").nonzero()[0]


def lowest(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def _tiers(amounts: Ints) -> list[tuple[int, int]]:
    """Each amount above zero, the largest first, with the domains that have it."""
    return [(amount, to_bits(amounts == amount)) for amount in sorted(set(amounts.tolist()) - {0}, reverse=True)]


class CapacityBound:
    """Each domain brings an amount, and together they must bring `need`."""

    def __init__(self, amounts: Ints, need: int) -> None:
        self.amounts, self.need = np.minimum(amounts, need), need
        self.tiers, self.support = _tiers(self.amounts), to_bits(amounts > 0)
        self.cost = 1 + len(self.tiers) // 8

    def total(self, domains: int) -> int:
        return sum(amount * (bits & domains).bit_count() for amount, bits in self.tiers)

    def fewest(self, chosen: int, open_: int) -> int:
        """How many of the open domains have to join the chosen ones."""
        gains = ((amount, found.bit_count()) for amount, bits in self.tiers if (found := bits & open_))
        return _picks(self.need - self.total(chosen) if chosen else self.need, gains)

    def helpers(self, chosen: int, open_: int) -> int:
        """Open domains, one of which has to join, if `fewest` is not 0."""
        return self.support & open_


class CellCapacityBound(CapacityBound):
    """The domains lie in cells. Each cell has to bring a least amount, and counts only up to a most."""

    def __init__(self, amounts: Ints, need: int, cells: Rows, least: Ints, most: Ints) -> None:
        super().__init__(amounts, need)
        self._cells = [
            (least.item(cell), most.item(cell), _tiers(self.amounts * (cells == cell)))
            for cell in sorted({*cells.tolist(), *least.nonzero()[0].tolist()})
        ]
        self.cost = 1 + sum(1 + len(tiers) for _, _, tiers in self._cells) // 3

    def fewest(self, chosen: int, open_: int) -> int:
        short, forced, gains = self.need, 0, []
        for least, most, tiers in self._cells:
            have = min(most, sum(amount * (bits & chosen).bit_count() for amount, bits in tiers))
            reach = have
            for amount, bits in tiers:
                count = (bits & open_).bit_count()
                if count and have < least:
                    taken = min(count, -((have - least) // amount))
                    have = reach = min(most, have + taken * amount)
                    forced, count = forced + taken, count - taken
                if count and reach < most:
                    whole = min(count, (most - reach) // amount)
                    part = most - reach - whole * amount if whole < count else 0
                    gains += [(amount, whole), (part, 1)] if part else [(amount, whole)]
                    reach += whole * amount + part
            if have < least:
                return IMPOSSIBLE
            short -= have
        return forced + _picks(short, iter(sorted(gains, reverse=True)))

    def helpers(self, chosen: int, open_: int) -> int:
        found = 0
        for least, most, tiers in self._cells:
            have = sum(amount * (bits & chosen).bit_count() for amount, bits in tiers)
            inside = sum(bits for _, bits in tiers) & open_
            if have < least:
                return inside
            found |= inside if have < most else 0
        return found


def _picks(short: int, gains: Iterator[tuple[int, int]]) -> int:
    """`gains` holds amounts, the largest first, and how often each can be had."""
    picks = 0
    for amount, count in gains if short > 0 else ():
        if amount * count >= short:
            return picks - (-short // amount)
        picks, short = picks + count, short - amount * count
    return picks if short <= 0 else IMPOSSIBLE


def covers_of(partial: PartialAssignment, survey: Survey, split: Split) -> list[CapacityBound]:
    """Necessary conditions on the parts of a split. The first is about all the members."""
    found: list[CapacityBound] = []
    for class_set in partial.class_sets(0):
        if (need := int(partial.left[list(class_set)].sum()) - partial.spare) <= 0:
            continue
        amounts = partial.room(class_set, *survey, split)
        found.append(CapacityBound(amounts, need))
        for number, most in partial.stocks(class_set, survey.floors).items():
            if nests(split.parts, partial.divisions[number]):
                cells = np.full(split.size, -1)
                cells[split.parts] = partial.divisions[number]
                least = _least(partial, class_set, number, most, sums(amounts, cells, len(most)))
                if least.any() or (sums(amounts, cells, len(most)) > most).any():
                    found.append(CellCapacityBound(amounts, need, cells, least, most))
    for usable, need in partial.demands(0, survey.slots):
        if need > 0:
            found.append(CapacityBound(sums(usable, split.parts, split.size), need))
    return found


def _least(partial: PartialAssignment, class_set: ClassSet, division: int, most: Ints, room: Ints) -> Ints:
    """How many members each cell has to take, so that the emptiest is full enough for the others to hold the rest."""
    least, number = np.zeros_like(most), division - len(partial.problem.quotas)
    if number < 0 or partial.spare or partial.counted[number].sum() > len(class_set):
        return least
    skew, tally, need = partial.problem.skews[number][0], partial.counts[number], partial.left[list(class_set)].sum()
    low, high = 0, int(tally.max() + need)
    while low < high:
        floor = (low + high) // 2
        if np.clip(floor + skew.most - tally, 0, room)[:-1].sum() + room[-1] >= need:
            high = floor
        else:
            low = floor + 1
    least[skew.floors] = np.maximum(low - tally.take(skew.floors), 0)
    return least
