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


def legal(text: str) -> str:
    """As much of a text as a label value can hold. It may be empty."""
    plain = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", plain).strip("-_.")[:63].rstrip("-_.")


def _marked(value: str, name: Name) -> str:
    mark = hashlib.sha256(repr(tuple(name)).encode()).hexdigest()[:8]
    return f"{value[:54]}-{mark}".lstrip("-")


def _distinct(names: Iterable[Name]) -> dict[Name, str]:
    """A name that is legal and alone keeps its text. One that loses letters, or meets another, gets a mark."""
    wanted = {name: name.text if is_label_value(name.text) else legal(name.text) for name in names}
    uses, texts = Counter(wanted.values()), Counter(name.text for name in wanted)
    values = {}
    for name, value in wanted.items():
        letters = sum(map(str.isalnum, unicodedata.normalize("NFKD", name.text)))
        whole = value and sum(map(str.isalnum, value)) == letters
        alone = uses[value] == 1 or (value == name.text and texts[value] == 1)
        values[name] = value if whole and alone else _marked(value, name)
    return values


class Naming:
    def __init__(self, fabric: Fabric) -> None:
        vertices = {*fabric.hosts.values(), *(end for ends, _ in fabric.links for end in ends)}
        whole = {each for each in vertices if not isinstance(each, Hub)}
        places = {place[: depth + 1] for place in whole for depth, name in enumerate(place) if name}
        self.values: dict[Place, Values] = {}
        """Each domain's label values, from the widest level down."""
        self._choose_values(places)
        self._hosts = {each.lower() for host in fabric.hosts for each in (host, host.partition(".")[0])}
        if fabric.hosts:
            self._set_apart(places, fabric.levels)
        fits = self._fits()
        self.names: dict[Vertex, str] = {}
        for place in places:
            parts = _parts(self.values[place])
            short = (parts[-length:] for length in range(1, len(parts)) if fabric.hosts)
            self.names[place] = "/".join(next((each for each in short if fits[each] == 1), parts))
        hubs = _distinct(each.name for each in vertices if isinstance(each, Hub))
        self.names |= {
            Hub(name): _marked(value, Name(name.text, f"hub {name.detail}")) if fits[(value,)] else value
            for name, value in hubs.items()
        }
        pairs = {(place[-1].text, self.values[place][-1]) for place in places if place[-1]}
        if changed := sorted(f"{quoted(text)} is {value}" for text, value in pairs if text != value):
            fabric.note(f"as label values, {some(changed, 5)}")

    def of(self, place: Place) -> Values:
        """Also for a host's place, which may end in levels that it lacks."""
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

    def _fits(self) -> Counter[tuple[str, ...]]:
        """How many domains each name fits. A host is a domain too."""
        fits = Counter(parts[start:] for parts in map(_parts, self.values.values()) for start in range(len(parts)))
        fits.update((host,) for host in self._hosts)
        return fits

    def _set_apart(self, places: set[Place], levels: tuple[str, ...]) -> None:
        """A domain could not be named if its whole path ended another's, as zone `1` does rack `2/1`, or a host's."""
        for depth, key in enumerate(levels):
            fits = self._fits()
            level = {each: _parts(self.values[each]) for each in places if len(each) == depth + 1}
            clashing = {each for each, parts in level.items() if fits[parts] > 1 or parts[-1] in self._hosts}
            for place in (each for each in places if each[: depth + 1] in clashing) if clashing else ():
                values, name = list(self.values[place]), place[depth]
                assert name is not None
                value = legal(f"{level_noun(key)}-{values[depth]}")
                values[depth] = (
                    _marked(value, Name(name.text, f"{key} {name.detail}"))
                    if fits[(value,)] or len(value) == 63
                    else value
                )
                self.values[place] = tuple(values)


def _parts(values: Values) -> tuple[str, ...]:
    return tuple(each for each in values if each)
