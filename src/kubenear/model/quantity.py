"""Kubernetes quantities, counted exactly in thousandths of a unit."""

import re
from functools import lru_cache

from msgspec import Struct

CPU, MEMORY, STORAGE, PODS = "cpu", "memory", "ephemeral-storage", "pods"

Amounts = tuple[tuple[str, int], ...]
"""Resource names with an amount each, sorted by name."""

LARGEST = 1 << 56
"""No node offers more of a resource than this, so that a percentage of it fits in an int64."""

_BINARY = {suffix: 1024**power for power, suffix in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SHAPE = re.compile(r"([+-]?)(?=\.?\d)(\d{0,100})(?:\.(\d{0,100}))?(\D.*|)", re.ASCII | re.DOTALL)
_EXPONENT = re.compile(r"[eE]([+-]?\d{1,9})", re.ASCII)


@lru_cache(maxsize=8192)
def parse_millis(text: str) -> int:
    """The quantity times 1000, rounded up. Raises ValueError with advice on how to write it."""
    shape = _SHAPE.fullmatch(text.strip())
    if shape is None:
        raise ValueError("write a number with an optional suffix, such as 500m, 2 or 1.5Gi")
    sign, whole, fraction, suffix = shape.groups("")
    digits, power = int(whole + fraction), 3 - len(fraction)
    if suffix in _BINARY:
        digits *= _BINARY[suffix]
    elif suffix in _DECIMAL:
        power += _DECIMAL[suffix]
    elif exponent := _EXPONENT.fullmatch(suffix):
        power += max(-300, min(300, int(exponent[1])))
    else:
        raise ValueError(_suffix_advice(text.strip().removesuffix(suffix), suffix))
    millis: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    return -millis if sign == "-" else millis


def _suffix_advice(number: str, suffix: str) -> str:
    if suffix.strip() in _BINARY or suffix.strip() in _DECIMAL:
        return f"write {number}{suffix.strip()}, with no space"
    if unit := re.fullmatch(r"([KMGTPE])I?B?", suffix.strip().upper()):
        return f"write {number}{unit[1]}i (powers of 1024) or {number}{unit[1].replace('K', 'k')} (of 1000)"
    return "the suffixes are m, k, M, G, T, P, E and Ki, Mi, Gi, Ti, Pi, Ei"


def scheduler_units(resource: str, millis: int) -> int:
    """Millicores for cpu; whole units, rounded up, for everything else."""
    return millis if resource == CPU else -(-millis // 1000)


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def is_hugepages(resource: str) -> bool:
    return resource.startswith("hugepages-")


def show(resource: str, amount: int) -> str:
    """An amount in scheduler units, as a person would write it."""
    if resource == CPU:
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    if resource in (MEMORY, STORAGE) or is_hugepages(resource):
        for suffix, size in reversed(_BINARY.items()):
            if amount >= size:
                return f"{amount / size:.2f}".rstrip("0").rstrip(".") + suffix
    return str(amount)


def written(resource: str, amount: int) -> str:
    """An amount in scheduler units, exactly, as a manifest would have it."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and (resource in (MEMORY, STORAGE) or is_hugepages(resource)):
        return next(
            (f"{amount // size}{unit}" for unit, size in reversed(_BINARY.items()) if not amount % size), str(amount)
        )
    return str(amount)


class Share(Struct, frozen=True):
    """A number of pods, or a percentage of them."""

    number: int
    percent: bool = False

    @staticmethod
    def of(value: object) -> "Share | None":
        """None for anything that the API server would not take."""
        if type(value) is int and value >= 0:
            return Share(value)
        found = re.fullmatch(r"([0-9]{1,9})%", value) if isinstance(value, str) else None
        return Share(int(found[1]), percent=True) if found else None

    def rounded_down(self, total: int) -> int:
        return self.number * total // 100 if self.percent else self.number

    def rounded_up(self, total: int) -> int:
        return -(-self.number * total // 100) if self.percent else self.number

    def __str__(self) -> str:
        return f"{self.number}%" if self.percent else str(self.number)
