"""A fabric as a matrix and as node labels. The same fabric gives the same bytes, in whatever order it was read."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable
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
    """The matrix as a JSON value. If it is too large for a ConfigMap, redundant switches are taken out of `fabric`."""
    document = _document(fabric, naming, source, metric)
    if not fabric.hosts or len(_compact(document)) <= _MOST_BYTES["configmap"]:
        return document
    if count := _drop_redundant_hubs(fabric):
        fabric.note(
            f"to save space, {counted(count, 'switch')} with the same links as another left out; no distance changes"
        )
        document = _document(fabric, naming, source, metric)
    return document


def _entries(fabric: Fabric, naming: Naming, default_metric: str) -> list[Json]:
    """The matrix's `distances`, sorted by metric and names."""
    rows = []
    for (ends, metric), distance in fabric.links.items():
        source, target = sorted(naming.names[end] for end in ends)
        rows.append((metric or default_metric, source, target, distance))
    return [
        {"source": source, "target": target, "distance": plain_number(float(distance)), "metric_type": metric}
        for metric, source, target, distance in sorted(rows)
    ]


def _document(fabric: Fabric, naming: Naming, source: str, metric: str) -> Json:
    """`levels` and `paths` are left out where their defaults would do."""
    entries = _entries(fabric, naming, metric)
    content: Json = {}
    if fabric.hosts:
        has_default_levels = [key for key in DEFAULT_LEVELS if key in fabric.levels] == list(fabric.levels)
        if not has_default_levels:
            content["levels"] = [*fabric.levels, HOSTNAME]
        elif not entries:
            content["levels"] = list(DEFAULT_LEVELS)  # A matrix may not be empty.
    elif entries and fabric.cluster_levels and fabric.cluster_levels != DEFAULT_LEVELS:
        content["levels"] = list(fabric.cluster_levels)
    paths_by_default = {each["metric_type"] == HOP_COUNT for each in entries}
    if fabric.paths is not None and paths_by_default - {fabric.paths}:
        content["paths"] = fabric.paths
    if entries:
        content["distances"] = entries
    if not content:
        raise InputError("the source holds no distance and no host")
    return {"version": f"{source}-{hashlib.sha256(_compact(content).encode()).hexdigest()[:12]}", **content}


def _drop_redundant_hubs(fabric: Fabric) -> int:
    """Of hubs with all the same links, such as spines, one is enough for shortest paths. Returns how many went."""
    around: defaultdict[Vertex, set[tuple[Vertex, float]]] = defaultdict(set)
    for ((one, other), _), distance in fabric.links.items():
        around[one].add((other, distance))
        around[other].add((one, distance))
    alike: defaultdict[frozenset[tuple[Vertex, float]], list[Vertex]] = defaultdict(list)
    for vertex in sorted(around, key=lambda each: (isinstance(each, Hub), repr(each))):
        alike[frozenset(around[vertex])].append(vertex)
    spare = {each for _, *rest in alike.values() for each in rest if isinstance(each, Hub)}
    fabric.links = {(ends, metric): value for (ends, metric), value in fabric.links.items() if spare.isdisjoint(ends)}
    return len(spare)


def _lines(document: Json, indent: str, encode: Callable[[object], str]) -> str:
    """The matrix as JSON with one entry to a line, so that a change reads well in a diff."""
    head = encode({key: value for key, value in document.items() if key != "distances"})
    if "distances" not in document:
        return f"{head}\n"
    entries = ",\n".join(indent + encode(each) for each in document["distances"])
    return f'{head[:-1]},{indent[:1]}"distances":{indent[:1]}[\n{entries}\n]}}\n'


def matrix_text(document: Json, form: str, fabric: Fabric) -> str:
    """`form` is json, configmap or topologymatrix. Warns if the cluster could not hold it."""
    stored = _lines(_without_default_metric(document) if form == "configmap" else document, "", _compact)
    _warn_of_size(stored, form, fabric)
    if form == "json":
        return _lines(document, "  ", json.dumps)
    if form == "topologymatrix":
        kind, _, name = RESOURCE
        head = f"apiVersion: scheduler.topology/v1alpha1\nkind: {kind}\nmetadata:\n  name: {name}\nspec:\n"
        body = _lines(document, "  ", json.dumps)
    else:
        kind, namespace, name = CONFIG_MAP
        head = f"apiVersion: v1\nkind: {kind}\nmetadata:\n  name: {name}\n  namespace: {namespace}\n"
        head += "data:\n  matrix.json: |\n"
        body = stored
    return head + "".join(f"    {line}\n" for line in body.splitlines())


def _without_default_metric(document: Json) -> Json:
    if "distances" not in document:
        return document
    entries = [
        {key: value for key, value in each.items() if (key, value) != ("metric_type", HOP_COUNT)}
        for each in document["distances"]
    ]
    return document | {"distances": entries}


def _warn_of_size(stored: str, form: str, fabric: Fabric) -> None:
    """`stored` is the matrix as the cluster would keep it. A plain `kubectl apply` copies it into an annotation."""
    size = len(stored)
    holder = "TopologyMatrix" if form == "topologymatrix" else "ConfigMap"
    annotation = json.dumps(stored) if form == "configmap" else stored
    if size > _MOST_BYTES[holder.lower()]:
        larger = "-o topologymatrix, or " if size < _MOST_BYTES["topologymatrix"] else ""
        fabric.warn(f"at {size / 2**20:.1f} MiB the matrix would not fit in a {holder}; use {larger}--matrix FILE")
    elif form != "json" and len(annotation) > _CLIENT_SIDE_BYTES - 1024:
        fabric.warn(f"at {size >> 10} KiB this is too large for a plain `kubectl apply`; add --server-side")


def labels_text(labels: dict[str, dict[str, str]]) -> str:
    """Every name and value is quoted, since kubectl reads `07`, `1e3` and `n` as other things than text."""
    documents = (
        f"---\napiVersion: v1\nkind: Node\nmetadata:\n  name: {json.dumps(name)}\n  labels:\n"
        + "".join(f"    {json.dumps(key)}: {json.dumps(value)}\n" for key, value in labels[name].items())
        for name in sorted(labels)
    )
    return "".join(documents)


def summary(fabric: Fabric, document: Json) -> str:
    found = counted(len(fabric.hosts), "host")
    if domains := _domain_counts(fabric):
        found += f" in {', '.join(reversed(domains))}"
    if fabric.switches:
        found += f" and {counted(fabric.switches, 'switch')}"
    elif not fabric.hosts:
        found = counted(len({end for ends, _ in fabric.links for end in ends}), "name")
    distances = counted(len(document.get("distances", ())), "distance")
    return f"imported {found}: {distances}, version {document['version']}"


def _domain_counts(fabric: Fabric) -> list[str]:
    """Such as `2 racks`, widest first. A source of cables has its switches counted apart, spines included."""
    levels = fabric.levels[:-1] if fabric.switches else fabric.levels
    counts = []
    for depth, key in enumerate(levels):
        if domains := {place[: depth + 1] for place in fabric.hosts.values() if place[depth]}:
            counts.append(counted(len(domains), level_noun(key)))
    return counts
