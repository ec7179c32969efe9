"""The distance matrix: as a document of its own, in a TopologyMatrix, or in a ConfigMap."""

import math
import unicodedata

from kubenear.manifests.readers import known_fields
from kubenear.manifests.readers.field import Field, Reading, described
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.selectors import check_key
from kubenear.manifests.syntax.document import Document, FieldPath, field_name
from kubenear.manifests.syntax.parsing import parse
from kubenear.model import identity
from kubenear.model.diagnostic import Diagnostic, Severity, closest, quoted
from kubenear.model.identity import Identity
from kubenear.model.network import HOP_COUNT, Link, Matrix, plain_number

CONFIG_MAP = Identity(identity.CONFIG_MAP, "kube-system", "topology-matrix")
RESOURCE = Identity(identity.TOPOLOGY_MATRIX, "", "default")
_KEY = "matrix.json"


def _name(entry: Field, key: str) -> str:
    return entry.text(key, required=True).strip()


def _link(entry: Field) -> Link | None:
    errors = entry.reading.errors
    source, target, distance = _name(entry, "source"), _name(entry, "target"), entry.value.get("distance")
    pair = f"{source} to {target}"
    if distance is None:
        entry.error(f"{pair}: is required", "distance")
    elif type(distance) not in (int, float):
        fix = "remove the quotes" if str(distance).replace(".", "", 1).isdecimal() else None
        entry.error(f"{pair}: must be a finite number, not {described(distance)}", "distance", fix=fix)
    elif not 0 <= distance < 1e308:
        entry.error(f"{pair}: must be finite and not negative, but is {distance}", "distance")
    elif source and source == target and distance:
        entry.error(f"{pair}: a domain's distance to itself must be 0, not {distance}", "distance")
    metric = entry.text("metric_type", HOP_COUNT)
    return Link(source, target, math.fabs(distance or 0), metric) if entry.reading.errors == errors else None


def read_matrix(field: Field) -> Matrix:
    field.expect(known_fields.MATRIX)
    if not (field.has("distances") or field.has("levels")):
        field.error("a matrix needs distances, levels or both")
    if field.value.get("distances") == []:
        field.error("is empty", "distances", fix="list a distance, or drop the key to use label distances")
    links: dict[tuple[str, str, str], tuple[Link, str | int]] = {}
    for entry in field.sections("distances", known_fields.LINK):
        if link := _link(entry):
            first, index = links.setdefault((link.source, link.target, link.metric), (link, entry.path[-1]))
            if first.distance != link.distance:
                here, there = plain_number(link.distance), plain_number(first.distance)
                entry.error(f"{link.source} to {link.target} is {here} here, but {there} in distances[{index}]")
    version = field.value.get("version")
    return Matrix(
        version=str(version) if type(version) is int else field.text("version") or None,
        links=tuple(link for link, _ in links.values()),
        levels=_levels(field) if field.has("levels") else None,
        paths=field.flag("paths") if field.has("paths") else None,
    )


def _levels(field: Field) -> tuple[str, ...]:
    levels = field.texts("levels")
    if field.value["levels"] == []:
        field.error("is empty", "levels", fix="list label keys, widest first, or drop the key")
    for index, level in enumerate(levels):
        check_key(field, level, "levels", index)
        if level in levels[:index]:
            field.error(f"{level} is listed twice", "levels", index)
    return levels


def read_matrix_resource(header: Header) -> Matrix:
    return read_matrix(header.root.section("spec"))


class _Embedded(Document):
    """The text inside a ConfigMap. Its findings get the line of its key, and their own line in the message."""

    __slots__ = ("_inner", "_outer")

    def __init__(self, inner: Document, outer: Field) -> None:
        super().__init__(inner.value)
        self._inner, self._outer = inner, outer

    def finding(self, severity: Severity, message: str, path: FieldPath = (), code: str | None = None) -> Diagnostic:
        place = ", ".join(filter(None, (f"its line {self._inner.line(path)}", field_name(path))))
        return self._outer.document.finding(severity, f"{place}: {message}", (*self._outer.path, _KEY))


def read_matrix_config_map(header: Header) -> Matrix:
    return _from_config_map(header.root)


def read_matrix_file(data: bytes, file: str) -> tuple[Matrix | None, list[Diagnostic]]:
    """A bare matrix, or an object that holds one, whatever its name."""
    reading, found = Reading(), []
    for each in parse(data, file)[0]:
        if isinstance(each, Diagnostic):
            reading.report(each)
        elif isinstance(each.value, dict):
            matrix = _matrix_in(Field(each.value, each, reading))
            if matrix is not None:
                found.append(matrix)
    if len(found) != 1 and not reading.errors:
        what = "more than one matrix" if found else "no matrix"
        fix = 'expected one mapping with "distances" or "levels"'
        reading.report(Diagnostic("error", f"holds {what}", file).with_fix(fix))
    return None if reading.errors else found[0], reading.findings


def _matrix_in(root: Field) -> Matrix | None:
    """None for an object that holds no matrix. A misspelt kind is an error."""
    kind = root.value.get("kind")
    if kind is None:
        return None if root.has("source") else read_matrix(root)
    if kind == RESOURCE.kind.kind:
        return read_matrix(root.section("spec"))
    if kind == CONFIG_MAP.kind.kind:
        return _from_config_map(root) if root.section("data").has(_KEY) else None
    if meant := closest(unicodedata.normalize("NFKC", str(kind)), (RESOURCE.kind.kind, CONFIG_MAP.kind.kind), 0.87):
        root.error(f"there is no kind {quoted(str(kind))}", "kind", fix=f"did you mean {meant}?")
    return None


def _from_config_map(root: Field) -> Matrix:
    data = root.section("data")
    text = data.text(_KEY, required=True)
    if not text:
        return Matrix()
    parsed = list(parse(text.encode(), _KEY)[0])
    faults = [each for each in parsed if isinstance(each, Diagnostic)]
    documents = [each for each in parsed if isinstance(each, Document)]
    if faults:
        data.error(f"its line {faults[0].line or 1}: {faults[0].problem}", _KEY, fix=faults[0].fix)
    elif len(documents) == 1 and isinstance(documents[0].value, dict):
        return read_matrix(Field(documents[0].value, _Embedded(documents[0], data), data.reading))
    else:
        data.error("must hold one mapping, with distances or levels", _KEY)
    return Matrix()
