"""Matching a source's names of domains to the nodes' label values, such as `East US` to `eastus`."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence

from kubenear.importers.fabric import Fabric, Hub, Name, Place
from kubenear.importers.hosts import match
from kubenear.importers.naming import Path, legal, without_accents
from kubenear.model.diagnostic import Diagnostic, InputError, counted, quoted, some
from kubenear.model.labels import HOSTNAME
from kubenear.model.node import Node
from kubenear.topology.domains import Domains, path_parts


def bare_name(text: str) -> str:
    """A name without its case, accents, spaces and punctuation. Two numbers in a row stay apart."""
    words = re.findall(r"[0-9]+|[^\W0-9_]+", without_accents(text).casefold())
    return "".join(f"({word})" if word.isdecimal() else word for word in words) or text


def _without_leading_zeros(text: str) -> str:
    """A spreadsheet turns rack `07` into `7`."""
    return bare_name(re.sub(r"(?<![0-9])0+(?=[0-9])", "", text))


_FORMS: tuple[Callable[[str], str], ...] = (str, bare_name, _without_leading_zeros)
"""The ways in which names are compared, from the strictest."""
_STYLES: tuple[Callable[[str], str], ...] = (
    lambda text: text.lower().replace(" ", ""),
    lambda text: text.lower().replace(" ", "-"),
)
"""The usual ways in which a display name is made a label value."""


def match_names(names: Collection[Path], known: Collection[Path]) -> dict[Path, Path]:
    """For each name, the known one that it is a spelling of. If that could be either of two, it is matched to none."""
    found: dict[Path, Path] = {}
    for form in _FORMS:
        names_by_key = _by_key(set(names) - found.keys(), form)
        known_by_key = _by_key(set(known) - set(found.values()), form)
        for key, spellings in names_by_key.items():
            if len(spellings) == 1 and len(known_by_key[key]) == 1:
                found[spellings[0]] = known_by_key[key][0]
    return found


def _by_key(names: set[Path], form: Callable[[str], str]) -> defaultdict[Path, list[Path]]:
    grouped = defaultdict(list)
    for name in names:
        grouped[tuple(map(form, name))].append(name)
    return grouped


def domain_names(domains: Domains) -> set[Path]:
    """Every name that a matrix could use for one of the domains."""
    paths = [tuple(path_parts(path)) for key in domains.carried for path in domains.level(key).paths]
    return {path[start:] for path in paths for start in range(len(path))}


def respell_names(fabric: Fabric, nodes: Sequence[Node], domains: Domains, most_listed: int) -> None:
    """In a fabric without hosts, writes each name as the nodes' labels have it. Raises InputError if none match."""
    names = {_texts(end) for ends, _ in fabric.links for end in ends if not isinstance(end, Hub)}
    found = match_names(names, domain_names(domains))
    if HOSTNAME in domains.carried:
        for host, node in match((name[0] for name in names - found.keys() if len(name) == 1), nodes).items():
            if HOSTNAME in node.labels and (node.labels[HOSTNAME],) not in found.values():
                found[host,] = (node.labels[HOSTNAME],)
    unmatched = sorted(names - found.keys())
    shown = some((quoted("/".join(name)) for name in unmatched), most_listed)
    if names and not found:
        problem = f"no name matches a label of the Nodes at the levels {', '.join(domains.keys)}: {shown}"
        raise InputError([*fabric.findings, Diagnostic("error", f"{problem}; for other keys, give --levels")])
    _note_spellings(fabric, {"/".join(old): "/".join(new) for old, new in found.items()})
    if unmatched:
        fabric.warn(f"no Node's label matches {counted(len(unmatched), 'name')}, kept all the same: {shown}")
    spellings = _in_the_same_style(unmatched, found) | found
    fabric.rename(lambda place: tuple(map(Name, spellings.get(_texts(place), _texts(place)))))


def _in_the_same_style(unmatched: list[Path], found: dict[Path, Path]) -> dict[Path, Path]:
    """Spells the other names as the matched ones were, so that a region which gets nodes later is matched too."""
    styles = [style for style in _STYLES if all(tuple(map(style, old)) == new for old, new in found.items())]
    if len(styles) != 1:
        return {}
    spellings = {name: tuple(map(styles[0], name)) for name in unmatched}
    uses = Counter([*spellings.values(), *found.values()])
    return {old: new for old, new in spellings.items() if uses[new] == 1 and all(legal(part) == part for part in new)}


def keep_label_spellings(fabric: Fabric, nodes: Sequence[Node]) -> None:
    """Where the Nodes of a domain's hosts already carry its name in another spelling, the fabric takes that one."""
    carried: defaultdict[Place, set[Path]] = defaultdict(set)
    for host, node in match(fabric.hosts, nodes).items():
        for depth, key in enumerate(fabric.levels):
            if key in node.labels:
                carried[fabric.hosts[host][: depth + 1]].add((node.labels[key],))
    siblings: defaultdict[Place, set[Name]] = defaultdict(set)
    for place in fabric.hosts.values():
        for depth, name in enumerate(place):
            if name:
                siblings[place[:depth]].add(name)
    spellings: dict[Place, Name] = {}
    changes = {}
    for parent, names in siblings.items():
        texts = {(name.text,) for name in names}
        found = match_names(texts, set().union(*(carried[*parent, name] for name in names)))
        for name in names:
            value = found.get((name.text,))
            if value in carried[*parent, name]:
                spellings[*parent, name] = Name(value[0], name.detail)
                changes[name.text] = value[0]
    _note_spellings(fabric, changes)
    fabric.rename(lambda place: tuple(spellings.get(place[: depth + 1], name) for depth, name in enumerate(place)))


def _note_spellings(fabric: Fabric, spellings: dict[str, str]) -> None:
    if changed := sorted(f"{quoted(old)} is {new}" for old, new in spellings.items() if old != new):
        fabric.note(f"as the Nodes' labels have it, {some(changed, 5)}")


def _texts(place: Place) -> Path:
    return tuple(name.text for name in place if name)
