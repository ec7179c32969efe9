"""The question of `diff`. It raises as `plan` does."""

from collections.abc import Collection
from typing import Unpack

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.diff.review import review
from kubenear.api.loading import Files, Keywords, load_context, warnings_of
from kubenear.engine.state.cluster import Cluster
from kubenear.inputs import Purpose
from kubenear.manifests.gaps import supply
from kubenear.model.diagnostic import ClusterError, InputError
from kubenear.model.identity import NODE, GroupKind
from kubenear.model.node_pools import NodesLike
from kubenear.results.diff import Note, Review

_NEEDS_CLUSTER = "For diff, Nodes are not enough: it needs the cluster, or a file from `kubenear snapshot`"


def _nothing(_kind: GroupKind, _value: object) -> bool:
    return False


def diff(ignored: Collection[str], files: Files, **keywords: Unpack[Keywords]) -> Review:
    """What applying the files would change, in the snapshot among them or else in the cluster."""
    try:
        gathered, after = load_context(files, keywords, _nothing, Purpose.CHANGE)
    except ClusterError as error:
        raise InputError(f"{error}. {_NEEDS_CLUSTER}") from error
    if gathered.gaps.hides(NODE) and not len(after.cluster.nodes):
        raise InputError(f"you may not list nodes, and the answer depends on them; {supply(gathered.gaps, NODE)}")
    assert gathered.before is not None
    inventory, sources = gathered.before
    inventory.matrix = gathered.rules.matrix or inventory.matrix
    inventory.node_sources += tuple(each for each in after.cluster.node_sources if isinstance(each, NodesLike))
    before = AdviceContext(after.engine.on(Cluster(inventory, gathered.rules.levels)), inventory.pods, sources)
    warnings = warnings_of(gathered, after.engine)
    found = review(before, after, ignored, keywords.get("progress"))
    served_objects = {str(key) for key, entry in after.sources.entries.items() if entry.document.file is None}
    left_out = [
        Note(each.object, f"its pods are not reviewed: {each.reason}")
        for each in gathered.left_out
        if each.object not in served_objects
    ]
    return replace(found, notes=(*found.notes, *left_out), warnings=warnings, kube_version=after.cluster.release.name)
