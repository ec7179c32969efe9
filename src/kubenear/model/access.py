"""Which cluster to reach, and as whom."""

from msgspec import Struct


class ClusterAccess(Struct, frozen=True):
    """kubectl's options of these names. Where one is not given, the kubeconfig's own choice applies."""

    kubeconfig: str | None = None
    context: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
