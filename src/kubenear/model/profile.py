"""Which plugins run, and with which weights and arguments."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

from msgspec import Struct

from kubenear.model.affinity import NodeAffinity, Spread
from kubenear.model.pod import DEFAULT_SCHEDULER
from kubenear.model.quantity import Amounts

A = TypeVar("A")
S = TypeVar("S", bound=str)


class ArgumentReader(Protocol):
    """One mapping of a plugin's `args`. A wrong value is reported with its line, and the default is returned."""

    def integer(self, key: str, default: int, *, high: int) -> int: ...

    def flag(self, key: str) -> bool: ...

    def texts(self, key: str) -> tuple[str, ...]: ...

    def choice(self, key: str, options: Collection[S], default: S) -> S: ...

    def mapping(self, key: str, fields: str) -> "ArgumentReader":
        """`fields` names those that it may have, with spaces between."""

    def mappings(self, key: str, fields: str) -> Sequence["ArgumentReader"]: ...

    def weighted_resources(self, key: str) -> Amounts: ...

    def node_affinity(self, key: str) -> NodeAffinity: ...

    def spread_constraints(self, key: str) -> tuple[Spread, ...]: ...

    def not_honoured(self, key: str, reason: str) -> None:
        """Warn if the mapping has this key."""

    def error(self, message: str, key: str, /) -> None: ...


class Arguments(Struct, Generic[A], frozen=True, eq=False):
    """What a plugin's `args` may hold. The value that they are read into has to be hashable."""

    fields: str
    """With spaces between."""
    read: Callable[[ArgumentReader], A]
    default: A


class PluginSchema(Struct, frozen=True, kw_only=True):
    """What a KubeSchedulerConfiguration can say about one plugin. The engine's `Plugin` describes the fields."""

    name: str
    has_pre_filter: bool
    has_filter: bool
    weight: int | None
    """None if it does not score."""
    needs_pre_filter: bool
    needs_pre_score: bool
    is_upstream: bool
    arguments: Arguments[Any] | None


class Profile(Struct, frozen=True, kw_only=True, eq=False):
    """One profile of a KubeSchedulerConfiguration. Compared by identity, so that it is a cheap cache key."""

    scheduler_name: str = DEFAULT_SCHEDULER
    pre_filters: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    """In the order in which they run, which decides the reason that a node reports."""
    weights: tuple[tuple[str, int], ...] = ()
    pre_scores_alone: tuple[str, ...] = ()
    """The plugins whose preScore runs though their score is switched off. It can still fail a pod."""
    honor_gates: bool = True
    preempts: bool = True
    configured: Mapping[Arguments[Any], Any] = {}

    def arguments(self, of: Arguments[A]) -> A:
        found: A = self.configured.get(of, of.default)
        return found


def profile_with_all(plugins: Iterable[PluginSchema]) -> Profile:
    """Every plugin at every phase that it has."""
    ordered = sorted(plugins, key=lambda plugin: not plugin.is_upstream)
    return Profile(
        pre_filters=tuple(plugin.name for plugin in ordered if plugin.has_pre_filter),
        filters=tuple(plugin.name for plugin in ordered if plugin.has_filter),
        weights=tuple((plugin.name, plugin.weight) for plugin in ordered if plugin.weight is not None),
    )
