"""Which cluster to reach, and as whom."""

from msgspec import Struct


class ClusterAccess(Struct, frozen=True):
    """kubectl's options of these names. Where one is not given, the kubeconfig's own choice applies."""

    kubeconfig: str | None = None
    context: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    stdin_in_use: bool = False
    """Whether standard input holds the command's own input, so that an exec plugin may not read it."""
