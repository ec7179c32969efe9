"""A plugin's `args` in a KubeSchedulerConfiguration, in the form in which the plugin reads them."""

from collections.abc import Collection
from typing import TypeVar

from kubenear.manifests.readers.constraints import read_node_affinity, read_spread
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.known_fields import config_shape
from kubenear.manifests.readers.selectors import label_key
from kubenear.model.affinity import NodeAffinity, Spread
from kubenear.model.quantity import Amounts

S = TypeVar("S", bound=str)

_RESOURCE = config_shape("name weight")


class ArgumentField:
    """The ArgumentReader for a file. The engine cannot import Field, as the two packages are in one layer."""

    def __init__(self, field: Field) -> None:
        self._field = field

    def integer(self, key: str, default: int, *, high: int) -> int:
        return self._field.integer(key, default, high=high)

    def flag(self, key: str) -> bool:
        return self._field.flag(key)

    def texts(self, key: str) -> tuple[str, ...]:
        return self._field.texts(key)

    def choice(self, key: str, options: Collection[S], default: S) -> S:
        return self._field.choice(key, options, default)

    def mapping(self, key: str, fields: str) -> "ArgumentField":
        return ArgumentField(self._field.section(key, config_shape(fields)))

    def mappings(self, key: str, fields: str) -> list["ArgumentField"]:
        return [ArgumentField(each) for each in self._field.sections(key, config_shape(fields))]

    def weighted_resources(self, key: str) -> Amounts:
        listed = self._field.sections(key, _RESOURCE)
        return tuple((label_key(each, "name"), each.integer("weight", 0, high=100) or 1) for each in listed)

    def node_affinity(self, key: str) -> NodeAffinity:
        return read_node_affinity(self._field, key)

    def spread_constraints(self, key: str) -> tuple[Spread, ...]:
        return read_spread(self._field, key)

    def not_honoured(self, key: str, reason: str) -> None:
        if self._field.has(key):
            self._field.warn(f"is not honoured: {reason}", key)

    def error(self, message: str, key: str, /) -> None:
        self._field.error(message, key)
