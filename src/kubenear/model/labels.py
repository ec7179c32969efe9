"""Labels, their syntax, and the selectors that match them."""

import re
from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache

from msgspec import Struct

HOSTNAME = "kubernetes.io/hostname"
REGION = "topology.kubernetes.io/region"
ZONE = "topology.kubernetes.io/zone"
NAMESPACE_NAME = "kubernetes.io/metadata.name"
TEMPLATE_HASH = "pod-template-hash"
ROLLOUT_HASH = "rollouts-pod-template-hash"

_NAME = re.compile(r"[A-Za-z0-9][-A-Za-z0-9_.]{0,62}+(?<![-_.])")
_SUBDOMAIN = re.compile(r"[a-z0-9]++(?:(?:\.|-++)[a-z0-9]++)*")
_INTEGER = re.compile(r"[+-]?0*[0-9]{1,19}")


def is_subdomain(text: str) -> bool:
    return len(text) <= 253 and _SUBDOMAIN.fullmatch(text) is not None


@lru_cache(maxsize=4096)
def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return _NAME.fullmatch(name) is not None and (not slash or is_subdomain(prefix))


def is_label_value(text: str) -> bool:
    return not text or _NAME.fullmatch(text) is not None


def as_int64(text: str) -> int | None:
    """The value as Gt and Lt read it: base 10, with no spaces, underscores or decimals."""
    if len(text) <= 100 and _INTEGER.fullmatch(text) and -(1 << 63) <= (number := int(text)) < 1 << 63:
        return number
    return None


class Labels(dict[str, str]):
    """A label set that can be a dictionary key. Never changed once made."""

    __slots__ = ("_hash",)
    _hash: int

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            self._hash = hash(frozenset(self.items()))
            return self._hash


NO_LABELS = Labels()


class Operator(StrEnum):
    IN = "In"
    NOT_IN = "NotIn"
    EXISTS = "Exists"
    DOES_NOT_EXIST = "DoesNotExist"
    GT = "Gt"
    LT = "Lt"


class Requirement(Struct, frozen=True, cache_hash=True):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value, None if it is absent, meets the requirement."""
        operator = self.operator
        if operator is Operator.IN:
            return value in self.values
        if operator is Operator.NOT_IN:
            return value not in self.values
        if operator is Operator.DOES_NOT_EXIST:
            return value is None
        if value is None or operator is Operator.EXISTS:
            return value is not None
        number, bound = as_int64(value), as_int64(self.values[0])
        if number is None or bound is None:
            return False
        return number > bound if operator is Operator.GT else number < bound

    @property
    def fault(self) -> str | None:
        """Why kube-scheduler cannot parse this requirement, though the API server may store it."""
        if self.operator in (Operator.GT, Operator.LT) and as_int64(self.values[0]) is None:
            return f"{self}: the operand is not an integer"
        if not all(map(is_label_value, self.values)):
            return f"{self}: the operand is not a legal label value"
        return None

    def __str__(self) -> str:
        if not self.values:
            return f"{self.key} {self.operator}"
        values = [value or '""' for value in self.values]
        return f"{self.key} {self.operator} [{', '.join(values)}]"


class Selector(Struct, frozen=True, cache_hash=True):
    """Requirements that must all hold. With none it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> "Selector":
        return cls(tuple(Requirement(key, Operator.IN, (value,)) for key, value in sorted(labels.items())))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 (a generator doubles the cost of this hot call)
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(tuple(dict.fromkeys(self.requirements + other.requirements)))

    def narrowed(self, keys: tuple[str, ...], labels: Mapping[str, str], operator: Operator) -> "Selector":
        """With a requirement on each of `keys` that `labels` has, as matchLabelKeys adds them."""
        extra = tuple(Requirement(key, operator, (labels[key],)) for key in keys if key in labels)
        return self & Selector(extra) if extra else self

    def __str__(self) -> str:
        return ", ".join(
            f"{each.key}=" + (each.values[0] or '""')
            if each.operator is Operator.IN and len(each.values) == 1
            else str(each)
            for each in self.requirements
        )
