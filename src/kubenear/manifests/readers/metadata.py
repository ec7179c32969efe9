"""The parts of an object's metadata that several kinds share."""

from msgspec import Struct

from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.selectors import read_labels
from kubenear.model.labels import TEMPLATE_HASH, Labels
from kubenear.model.pod import Owner


class Header(Struct, gc=False):
    """An object, identified and ready for its kind's reader."""

    root: Field
    metadata: Field
    kind: str
    namespace: str
    name: str

    @property
    def labels(self) -> Labels:
        return self.metadata.once("labels", read_labels)

    @property
    def deleting(self) -> bool:
        return self.metadata.value.get("deletionTimestamp") is not None

    def annotation(self, key: str) -> str:
        return self.metadata.section("annotations").text(key)

    def controller(self, labels: Labels) -> Owner | None:
        if "ownerReferences" not in self.metadata.value:
            return None
        return owner_of(*found, labels) if (found := self.metadata.once("ownerReferences", _controller)) else None


def _controller(metadata: Field, key: str) -> tuple[str, str] | None:
    for reference in metadata.sections(key):
        if reference.flag("controller"):
            kind, group = reference.text("kind", required=True), reference.text("apiVersion").rpartition("/")[0]
            # Another group's StatefulSet is not the one whose selector kube-scheduler reads.
            foreign = kind in ("ReplicaSet", "StatefulSet") and group not in ("", "apps")
            return f"{kind}.{group}" if foreign else kind, reference.text("name", required=True)
    return None


def owner_of(kind: str, name: str, labels: Labels) -> Owner:
    suffix = f"-{labels.get(TEMPLATE_HASH, '')}"
    revision = kind == "ReplicaSet" and len(suffix) > 1 and name.endswith(suffix)
    return Owner(kind, name, name.removesuffix(suffix) if revision else "")
