"""Legal label values for a source's names, and for each vertex a name in the matrix that fits nothing else."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from kubenear.importers.fabric import Fabric, Hub, Name, Place, Vertex
from kubenear.model.diagnostic import level_noun, quoted, some
from kubenear.model.labels import is_label_value

Values = tuple[str | None, ...]
Path = tuple[str, ...]
"""Label values from a wider level to a narrower one, without the levels that are lacking."""


def without_accents(text: str) -> str:
    return "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))


def legal(text: str) -> str:
    """As much of a text as a label value can hold. It may be empty."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", without_accents(text)).strip("-_.")[:63].rstrip("-_.")


def _with_hash(value: str, name: Name) -> str:
    digest = hashlib.sha256(repr(tuple(name)).encode()).hexdigest()[:8]
    return f"{value[:54]}-{digest}".lstrip("-")


def _distinct(names: Iterable[Name]) -> dict[Name, str]:
    """A different label value for each name. A hash is added if it would lose letters, or equal another's."""
    wanted = {name: name.text if is_label_value(name.text) else legal(name.text) for name in names}
    uses = Counter(wanted.values())
    texts = Counter(name.text for name in wanted)
    values = {}
    for name, value in wanted.items():
        letters = sum(map(str.isalnum, unicodedata.normalize("NFKD", name.text)))
        keeps_letters = value and sum(map(str.isalnum, value)) == letters
        is_unique = uses[value] == 1 or (value == name.text and texts[value] == 1)
        values[name] = value if keeps_letters and is_unique else _with_hash(value, name)
    return values


class _Matches:
    """Which domains and hosts each possible name in the matrix would match. A name is the end of a path."""

    def __init__(self, domains: Iterable[Values]) -> None:
        self._by_name: defaultdict[Path, set[Values]] = defaultdict(set)
        for values in domains:
            parts = _parts(values)
            for start in range(len(parts)):
                self._by_name[parts[start:]].add(values)

    def __contains__(self, name: Path) -> bool:
        return name in self._by_name

    def means(self, name: Path, domain: Values) -> bool:
        """Whether all that the name matches is this domain or lies inside it."""
        return all(other[: len(domain)] == domain for other in self._by_name.get(name, ()))

    def shortest_name(self, domain: Values) -> Path:
        parts = _parts(domain)
        for length in range(1, len(parts)):
            if self.means(parts[-length:], domain):
                return parts[-length:]
        return parts


class Naming:
    """The label values and the matrix names of one fabric. It notes in the fabric which names it had to change."""

    def __init__(self, fabric: Fabric) -> None:
        vertices = {*fabric.hosts.values(), *(end for ends, _ in fabric.links for end in ends)}
        places = _domains_among(vertices)
        self.values: dict[Place, Values] = {}
        """Each domain's label values, from the widest level down."""
        self.names: dict[Vertex, str] = {}
        """Each vertex's name in the matrix."""
        self._hosts = fabric.hosts
        self._choose_values(places)
        if fabric.hosts:
            for depth, key in enumerate(fabric.levels):
                self._rename_ambiguous(places, depth, key)
        matches = _Matches([*self.values.values(), *self._host_values()])
        for place in places:
            values = self.values[place]
            # Without hosts, the source may not name all the cluster's domains, so only the whole path is safe.
            self.names[place] = "/".join(matches.shortest_name(values) if fabric.hosts else _parts(values))
        self._name_hubs(vertices, matches)
        changes = self._changes(places)
        self.has_changed_names = bool(changes)
        if changes:
            fabric.note(f"as label values, {some(changes, 5)}")

    def of(self, place: Place) -> Values:
        """The label values of a domain or of a host's place, with None for each level that it lacks."""
        known = max((depth + 1 for depth, name in enumerate(place) if name), default=0)
        return (*self.values.get(place[:known], ()), *[None] * (len(place) - known))

    def _choose_values(self, places: set[Place]) -> None:
        siblings: defaultdict[Place, set[Name]] = defaultdict(set)
        for place in places:
            assert place[-1] is not None
            siblings[place[:-1]].add(place[-1])
        for parent in sorted(siblings, key=len):
            for name, value in _distinct(siblings[parent]).items():
                self.values[(*parent, name)] = (*self.of(parent), value)

    def _host_values(self) -> list[Values]:
        """Each host as a domain of the hostname level, under both of the names that its Node may have."""
        return [
            (*self.of(place), name.lower())
            for host, place in self._hosts.items()
            for name in (host, host.partition(".")[0])
        ]

    def _rename_ambiguous(self, places: set[Place], depth: int, key: str) -> None:
        """Puts the level's noun before the value of each of its domains that no name would match alone.

        Such a domain has the name of a host outside it, or its whole path ends that of a domain outside it, as the
        path of zone `1` ends that of rack `2/1`.
        """
        hosts = self._host_values()
        matches, host_matches = _Matches([*self.values.values(), *hosts]), _Matches(hosts)
        ambiguous = set()
        for place in places:
            values, parts = self.values[place], _parts(self.values[place])
            if len(place) == depth + 1 and not (
                matches.means(parts, values) and host_matches.means(parts[-1:], values)
            ):
                ambiguous.add(place)
        for place in places:
            if place[: depth + 1] not in ambiguous:
                continue
            name = place[depth]
            assert name is not None
            values = self.values[place]
            value = legal(f"{level_noun(key)}-{values[depth]}")
            if (value,) in matches or len(value) == 63:
                value = _with_hash(value, Name(name.text, f"{key} {name.detail}"))
            self.values[place] = (*values[:depth], value, *values[depth + 1 :])

    def _name_hubs(self, vertices: set[Vertex], matches: _Matches) -> None:
        """A hub's name may match no domain."""
        for name, value in _distinct(each.name for each in vertices if isinstance(each, Hub)).items():
            if (value,) in matches:
                self.names[Hub(name)] = _with_hash(value, Name(name.text, f"hub {name.detail}"))
            else:
                self.names[Hub(name)] = value

    def _changes(self, places: set[Place]) -> list[str]:
        """A phrase for each name that is not its own label value."""
        pairs = {(place[-1].text, self.values[place][-1]) for place in places if place[-1]}
        return sorted(f"{quoted(text)} is {value}" for text, value in pairs if text != value)


def _domains_among(vertices: set[Vertex]) -> set[Place]:
    """The vertices that are domains, and the wider domains around them."""
    places = (each for each in vertices if not isinstance(each, Hub))
    return {place[: depth + 1] for place in places for depth, name in enumerate(place) if name}


def _parts(values: Values) -> Path:
    return tuple(each for each in values if each)
