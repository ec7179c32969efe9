"""What the input does not show of a cluster."""

from msgspec import Struct

from kubenear.model.identity import GroupKind


class Gaps(Struct, frozen=True):
    forbidden: tuple[GroupKind, ...] = ()
    """The kinds that may not be listed at all."""
    confined: tuple[GroupKind, ...] = ()
    """The kinds that may be listed only in `namespaces`."""
    namespaces: tuple[str, ...] = ()
    absent: tuple[GroupKind, ...] = ()
    """The kinds of which the files have no object, though a pod that has a node shows that there are some."""

    def hides(self, kind: GroupKind, namespace: str = "") -> bool:
        """Whether an object of the kind may exist though the input lacks it."""
        if kind in self.confined:
            return namespace not in self.namespaces
        return kind in self.forbidden or kind in self.absent
