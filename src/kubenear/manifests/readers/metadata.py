"""The parts of an object's metadata that several kinds share."""

from msgspec import Struct

from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.selectors import read_labels
from kubenear.model.identity import REPLICA_SET, STATEFUL_SET, GroupKind, api_group, is_custom_group
from kubenear.model.labels import ROLLOUT_HASH, TEMPLATE_HASH, Labels
from kubenear.model.pod import Owner


class Header(Struct, gc=False):
    """An object, identified and ready for its kind's reader."""

    root: Field
    metadata: Field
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
        owner = self.metadata.once("ownerReferences", _controller)
        return _with_deployment(owner, labels) if owner else None


def _controller(metadata: Field, key: str) -> Owner | None:
    for reference in metadata.sections(key):
        if reference.flag("controller"):
            kind = reference.text("kind", required=True)
            group = api_group(reference.text("apiVersion"))
            # Another group's StatefulSet is not the one whose selector kube-scheduler reads.
            if kind in (REPLICA_SET.kind, STATEFUL_SET.kind) and group not in ("", REPLICA_SET.group):
                kind = f"{kind}.{group}"
            return Owner(kind, reference.text("name", required=True), group=group if is_custom_group(group) else "")
    return None


def owner_of(kind: GroupKind, name: str, labels: Labels) -> Owner:
    """The owner of a pod with these labels, as it would be read from the pod's ownerReferences."""
    return _with_deployment(Owner(kind.kind, name, group=kind.group if is_custom_group(kind.group) else ""), labels)


def _with_deployment(owner: Owner, labels: Labels) -> Owner:
    if owner.kind != REPLICA_SET.kind:
        return owner
    for key in (TEMPLATE_HASH, ROLLOUT_HASH):
        if labels.get(key) and owner.name.endswith(f"-{labels[key]}"):
            name = owner.name.removesuffix(f"-{labels[key]}")
            return Owner(owner.kind, owner.name, name, is_of_rollout=key == ROLLOUT_HASH)
    return owner
