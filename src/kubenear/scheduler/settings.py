"""What the command line says about how to run."""

from msgspec import Struct

from kubenear.control.group_life import GroupTiming
from kubenear.control.lease import Timing
from kubenear.serving.listener import Address


class Settings(Struct, frozen=True, kw_only=True):
    name: str = "kubenear"
    address: Address | None = None
    preemption: bool = True
    dry_run: bool = False
    elect: bool | None = None
    """None: if it has the right to."""
    lease_namespace: str = "kube-system"
    lease_name: str | None = None
    timing: Timing = Timing()
    reserve_after: float | None = None
    restart_after: float = GroupTiming().restart_after_seconds
    """These two are in seconds."""

    @property
    def group_timing(self) -> GroupTiming:
        return GroupTiming(self.reserve_after, self.restart_after)
