"""kube-scheduler's requests. The envelope's keys are matched in any case, as Go matches them."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kubenear.manifests.from_server import ServedReader
from kubenear.manifests.kinds import KINDS
from kubenear.manifests.readers.annotations import read_topology_annotations
from kubenear.manifests.readers.field import Field, Origin, Reading
from kubenear.manifests.syntax.document import Document
from kubenear.model.identity import NODE, POD
from kubenear.model.labels import NO_LABELS
from kubenear.model.network import NO_ANNOTATIONS
from kubenear.model.node import Node
from kubenear.model.pod import Pod

Json = dict[str, Any]


class MalformedError(Exception):
    pass


class Request(Struct, frozen=True):
    pod: Pod | None
    """None for one without topology annotations."""
    names: list[str]
    nodes: list[Json] | None = None
    """Whole Nodes, if kube-scheduler is not told that the extender has its own."""
    victims: dict[str, Json] = {}
    """By node, in the form of the reply."""


class Protocol:
    def __init__(self) -> None:
        self._reader = ServedReader()

    def filter_request(self, body: bytes) -> Request:
        root = _envelope(body)
        if root.has("nodenames"):
            names, nodes = list(root.texts("nodenames")), None
        else:
            items = _required(root, "nodes", "Nodes or NodeNames").sections("items")
            names = [each.section("metadata").text("name", required=True) for each in items]
            nodes = [each.value for each in items]
        return Request(self._pod(root), names, nodes)

    def preempt_request(self, body: bytes) -> Request:
        root, victims = _envelope(body), {}
        whole = not root.has("nodenametometavictims")
        nodes = _required(root, "nodenametovictims" if whole else "nodenametometavictims", "NodeNameToMetaVictims")
        for name in nodes.value:
            entry = _caseless(nodes.section(name))
            pods = [each.section("metadata") if whole else _caseless(each) for each in entry.sections("pods")]
            uids = [{"UID": each.text("uid", required=True)} for each in pods]
            victims[name] = {"Pods": uids, "NumPDBViolations": entry.integer("numpdbviolations", 0)}
        return Request(self._pod(root), list(victims), victims=victims)

    def node(self, item: Json) -> Node:
        entry, _ = self._reader.read(KINDS[NODE], item)
        assert entry is not None
        node: Node = entry.value
        return node

    def _pod(self, root: Field) -> Pod | None:
        """The last thing to be read, so it also raises what was wrong with the rest."""
        item = _required(root, "pod", "Pod")
        metadata = item.section("metadata")
        metadata.text("name", required=True)
        rules = read_topology_annotations(metadata)
        if error := next((each for each in root.reading.findings if each.severity == "error"), None):
            raise MalformedError(str(error))
        # Other projects' marks are left to those projects.
        if replace(rules, marks=NO_LABELS) == NO_ANNOTATIONS:
            return None
        entry, _ = self._reader.read(KINDS[POD], item.value)
        pod: Pod | None = entry.value if entry else None
        return replace(pod, network=pod.network.own) if pod else None


def filter_reply(request: Request, failed: dict[str, str], error: str = "") -> Json:
    """No eviction moves a node, so every failure is unresolvable. kube-scheduler would otherwise try to preempt."""
    passed = [] if error else [index for index, name in enumerate(request.names) if name not in failed]
    return {
        "Nodes": None if request.nodes is None else {"items": [request.nodes[index] for index in passed]},
        "NodeNames": [request.names[index] for index in passed] if request.nodes is None else None,
        "FailedNodes": {},
        "FailedAndUnresolvableNodes": failed,
        "Error": error,
    }


def preempt_reply(request: Request, names: list[str]) -> Json:
    return {"NodeNameToMetaVictims": {name: request.victims[name] for name in names}}


def _envelope(body: bytes) -> Field:
    try:
        value = msgspec.json.decode(body, type=Json)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise MalformedError(f"the body is not a JSON object: {error}") from error
    return _caseless(Field(value, Document(value), Reading(Origin.SERVER)))


def _caseless(field: Field) -> Field:
    return Field({key.lower(): value for key, value in field.value.items()}, field.document, field.reading, field.path)


def _required(root: Field, key: str, name: str) -> Field:
    if not root.has(key):
        raise MalformedError(f"{name} is required")
    return root.section(key)
