"""Which release's scheduler to copy."""

from collections.abc import Iterable

from msgspec import Struct

from kubenear.model.diagnostic import Diagnostic
from kubenear.model.node import Node
from kubenear.model.release import DEFAULT_RELEASE, Release, Version, nearest_release, out_of_range_warning


class KnownVersions(Struct):
    """The versions that have been heard of, from the one that counts most to the one that counts least."""

    given: Version | None = None
    server: Version | None = None
    snapshot: Version | None = None

    def choose(self, nodes: Iterable[Node]) -> tuple[Release, Diagnostic | None]:
        """The release, with a warning if kubenear does not know that version. The newest kubelet is the last resort."""
        if self.given:
            version, source = self.given, "--kube-version"
        elif self.server:
            version, source = self.server, "the API server"
        elif self.snapshot:
            version, source = self.snapshot, "the snapshot"
        elif kubelets := [node.kubelet for node in nodes if node.kubelet]:
            version, source = max(kubelets), "the newest kubelet"
        else:
            return DEFAULT_RELEASE, None
        return nearest_release(version), out_of_range_warning(version, source)
