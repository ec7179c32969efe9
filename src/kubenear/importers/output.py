"""A fabric as a matrix and as node labels. The same fabric gives the same bytes, in whatever order it was read."""

import hashlib
import json
from collections import defaultdict
from typing import Any

from kubenear.importers.fabric import Fabric, Hub, Vertex
from kubenear.importers.naming import Naming
from kubenear.manifests.readers.matrix import CONFIG_MAP, RESOURCE
from kubenear.model.diagnostic import InputError, counted, level_noun
from kubenear.model.labels import HOSTNAME
from kubenear.model.network import DEFAULT_LEVELS, HOP_COUNT, plain_number

Json = dict[str, Any]

_CLIENT_SIDE_BYTES = 256 << 10
_MOST_BYTES = {"configmap": 1 << 20, "topologymatrix": 3 << 19}


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def matrix_of(fabric: Fabric, naming: Naming, source: str, metric: str) -> Json:
    document = _document(fabric, naming, source, metric)
    if len(_compact(document)) > _MOST_BYTES["configmap"] and fabric.hosts and (count := _drop_twins(fabric)):
        fabric.note(
            f"to save space, {counted(count, 'switch')} with the same links as another left out; no distance changes"
        )
        document = _document(fabric, naming, source, metric)
    return document


def _document(fabric: Fabric, naming: Naming, source: str, metric: str) -> Json:
    entries = sorted(
        (own or metric, min(names), max(names), distance)
        for (ends, own), distance in fabric.links.items()
        for names in [[naming.names[end] for end in ends]]
    )
    content: Json = {}
    usual = [key for key in DEFAULT_LEVELS if key in fabric.levels] == list(fabric.levels)
    if fabric.hosts and not (usual and entries):
        content["levels"] = list(DEFAULT_LEVELS if usual else (*fabric.levels, HOSTNAME))
    if fabric.paths is not None and any((each[0] == HOP_COUNT) != fabric.paths for each in entries):
        content["paths"] = fabric.paths
    if entries:
        content["distances"] = [
            {"source": one, "target": other, "distance": plain_number(float(distance)), "metric_type": name}
            for name, one, other, distance in entries
        ]
    elif not content:
        raise InputError("the source holds no distance and no host")
    return {"version": f"{source}-{hashlib.sha256(_compact(content).encode()).hexdigest()[:12]}", **content}


def _drop_twins(fabric: Fabric) -> int:
    """Of spines or paired switches that are linked to all the same things, one is enough for shortest paths."""
    around: defaultdict[Vertex, set[tuple[Vertex, float]]] = defaultdict(set)
    for ((one, other), _), distance in fabric.links.items():
        around[one].add((other, distance))
        around[other].add((one, distance))
    twins: defaultdict[frozenset[tuple[Vertex, float]], list[Vertex]] = defaultdict(list)
    for vertex in sorted(around, key=lambda each: (isinstance(each, Hub), repr(each))):
        twins[frozenset(around[vertex])].append(vertex)
    spare = {each for _, *rest in twins.values() for each in rest if isinstance(each, Hub)}
    fabric.links = {key: distance for key, distance in fabric.links.items() if spare.isdisjoint(key[0])}
    return len(spare)


def _lines(document: Json, indent: str, encode: Any) -> str:
    """One entry to a line, so that a change reads well in a diff."""
    head = encode({key: value for key, value in document.items() if key != "distances"})
    if "distances" not in document:
        return f"{head}\n"
    entries = ",\n".join(indent + encode(each) for each in document["distances"])
    return f'{head[:-1]},{indent[:1]}"distances":{indent[:1]}[\n{entries}\n]}}\n'


def matrix_text(document: Json, form: str, fabric: Fabric) -> str:
    """`form` is json, configmap or topologymatrix. Warns if the cluster could not hold it."""
    lean = dict(document)
    if "distances" in lean and form == "configmap":
        lean["distances"] = [
            {k: v for k, v in each.items() if (k, v) != ("metric_type", HOP_COUNT)} for each in lean["distances"]
        ]
    stored = _lines(lean, "", _compact)
    size, holder = len(stored), "TopologyMatrix" if form == "topologymatrix" else "ConfigMap"
    if size > _MOST_BYTES[holder.lower()]:
        roomier = "-o topologymatrix, or " if size < _MOST_BYTES["topologymatrix"] else ""
        fabric.warn(f"at {size / 2**20:.1f} MiB the matrix would not fit in a {holder}; use {roomier}--matrix FILE")
    elif form != "json" and len(json.dumps(stored) if form == "configmap" else stored) > _CLIENT_SIDE_BYTES - 1024:
        fabric.warn(f"at {size >> 10} KiB this is too large for a plain `kubectl apply`; add --server-side")
    if form == "json":
        return _lines(document, "  ", json.dumps)
    if form == "topologymatrix":
        head = (
            f"apiVersion: scheduler.topology/v1alpha1\nkind: {RESOURCE[0]}\nmetadata:\n  name: {RESOURCE[2]}\nspec:\n"
        )
        body = _lines(document, "  ", json.dumps)
    else:
        head = f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {CONFIG_MAP[2]}\n  namespace: {CONFIG_MAP[1]}\n"
        head, body = f"{head}data:\n  matrix.json: |\n", stored
    return head + "".join(f"    {line}\n" for line in body.splitlines())


def labels_text(labels: dict[str, dict[str, str]]) -> str:
    """Every name and value is quoted, since kubectl reads `07`, `1e3` and `n` as other things than text."""
    documents = (
        f"---\napiVersion: v1\nkind: Node\nmetadata:\n  name: {json.dumps(name)}\n  labels:\n"
        + "".join(f"    {json.dumps(key)}: {json.dumps(value)}\n" for key, value in labels[name].items())
        for name in sorted(labels)
    )
    return "".join(documents)


def summary(fabric: Fabric, document: Json) -> str:
    links, parts = counted(len(document.get("distances", ())), "distance"), []
    for depth, key in enumerate(fabric.levels if fabric.hosts else ()):
        count = len({place[: depth + 1] for place in fabric.hosts.values() if place[depth]})
        parts += (
            [counted(count, level_noun(key))]
            if count and not (fabric.switches and depth == len(fabric.levels) - 1)
            else []
        )
    found = counted(len(fabric.hosts), "host") + (f" in {', '.join(reversed(parts))}" if parts else "")
    if fabric.switches:
        found += f" and {counted(fabric.switches, 'switch')}"
    elif not fabric.hosts:
        found = counted(len({end for ends, _ in fabric.links for end in ends}), "name")
    return f"imported {found}: {links}, version {document['version']}"
