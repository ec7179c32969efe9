"""Which matrix is in force. A broken one never replaces a good one."""

from kubenear.manifests.readers import matrix
from kubenear.model.identity import Identity
from kubenear.model.network import Matrix

SOURCES = (matrix.RESOURCE, matrix.CONFIG_MAP)
"""The first outranks the second."""


class Matrices:
    def __init__(self) -> None:
        self.latest: dict[Identity, Matrix] = {}
        self.current: Matrix | None = None
        """None for label distances. It has a fault while there is a matrix but has been no good one."""
        self.source: Identity | None = None
        """Where the good one in force is from."""
        self._good: dict[Identity, Matrix] = {}

    @property
    def fault(self) -> str | None:
        """What is wrong with the one that should be in force."""
        return next((self.latest[each].fault for each in SOURCES if each in self.latest), None)

    def observe(self, changes: dict[Identity, Matrix | None]) -> None:
        """Objects that are seen together come together, so that the lesser is never in force in between."""
        for identity, value in changes.items():
            if value is None:
                self.latest.pop(identity, None)
                self._good.pop(identity, None)
            else:
                self.latest[identity] = value
                self._good |= {} if value.fault else {identity: value}
        first = next((each for each in SOURCES if each in self.latest), None)
        if first in self._good or self.source not in self._good:
            self.source = first if first in self._good else None
        self.current = self._good[self.source] if self.source else self.latest[first] if first else None
