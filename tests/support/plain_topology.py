"""The topology rules of the manual, one node at a time and with no arrays, to hold the engine against."""

from functools import cache
from itertools import product

from kubenear.model.network import DEFAULT_LEVELS

UNKNOWN = float("inf")


class PlainTopology:
    """A domain is its path: a tuple of (level, value) pairs. None is no domain."""

    def __init__(self, labels_by_node, document):
        self.labels, self.entries = labels_by_node, (document or {}).get("distances", [])
        self.paths = (document or {}).get("paths")
        self.levels = [key for key in DEFAULT_LEVELS if any(key in each for each in labels_by_node.values())]
        self.domains, self.table = cache(self._domains), cache(self._table)

    def _path(self, labels, level):
        wider = self.levels[: self.levels.index(level)] if level in self.levels else []
        return tuple((key, labels[key]) for key in (*wider, level) if key in labels) if level in labels else None

    def _domains(self, level):
        paths = {path for labels in self.labels.values() if (path := self._path(labels, level))}
        return [path for path in paths if not any(set(path) < set(other) for other in paths)]

    def domain(self, labels, level):
        path = self._path(labels, level)
        matching = [each for each in self.domains(level) if path and set(path) <= set(each)]
        return matching[0] if len(matching) == 1 else None

    def _named(self, name):
        parts = name.split("/")
        everything = (each for level in self.levels for each in self.domains(level))
        matching = [each for each in everything if [value for _, value in each][-len(parts) :] == parts]
        outermost = [each for each in matching if not any(up in matching for _, up, _ in self._parents(each, each))]
        return outermost or [name]

    def _table(self, metric):
        listed = {}
        for entry in self.entries:
            sources, targets = self._named(entry["source"]), self._named(entry["target"])
            if entry.get("metric_type", "hop_count") == metric and len(sources) == len(targets) == 1:
                for pair in ((sources[0], targets[0]), (targets[0], sources[0])):
                    listed[pair] = max(entry["distance"], listed.get(pair, 0))
        found, things = dict(listed), {pair[0] for pair in listed}
        if metric == "hop_count" if self.paths is None else self.paths:
            for via, one, other in product(things, repeat=3):
                through = found.get((one, via), UNKNOWN) + found.get((via, other), UNKNOWN)
                found[one, other] = min(through, found.get((one, other), UNKNOWN))
        return found | listed

    def _parents(self, one, other):
        wider = self.levels[: self.levels.index(one[-1][0])]
        return [(level, self.domain(dict(one), level), self.domain(dict(other), level)) for level in reversed(wider)]

    def label_distance(self, one, other):
        if not (isinstance(one, tuple) and isinstance(other, tuple)):
            return UNKNOWN
        return 0 if one == other else 1 + sum(up is None or up != down for _, up, down in self._parents(one, other))

    def distance(self, one, other, metric):
        if not self.entries or one is None or other is None or one == other:
            return self.label_distance(one, other)
        table = self.table(metric)
        found = [table.get((one, other), UNKNOWN)]
        if isinstance(one, tuple) and isinstance(other, tuple):
            parents = [each for each in self._parents(one, other) if each[1] and each[2]]
            found += [table.get((up, down), UNKNOWN) for _, up, down in parents if up != down]
            for level, up, down in parents:
                if up == down:
                    others = [table.get((up, each), UNKNOWN) for each in self.domains(level) if each != up]
                    found.append(min(others, default=UNKNOWN))
        return round(next((each for each in found if each != UNKNOWN), UNKNOWN), 9)

    def rank(self, node, rules, peers):
        """The node's distance, then what breaks ties. `peers` lists each one's node and rules."""
        level, metric = rules["level"], rules["metric"]
        here = self.domain(self.labels[node], level)
        if rules["anchors"]:
            anchors = [each for each in self.domains(level) if each[-1][1] in rules["anchors"]]
            names = {*rules["anchors"], *(entry[end] for entry in self.entries for end in ("source", "target"))}
            anchors += [
                name for name in names if self._named(name) == [name] and name.split("/")[-1] in rules["anchors"]
            ]
            ranks = [(self.distance(here, each, metric), self.label_distance(here, each)) for each in anchors]
            return min(ranks, default=(UNKNOWN, UNKNOWN))
        if here is None:
            return UNKNOWN, UNKNOWN, UNKNOWN
        theirs = [self.domain(self.labels.get(peer, {}), level) for peer, _ in peers]
        distances = [self.distance(here, each, metric) for each in theirs]
        return (
            max(distances, default=0),
            round(sum(distances), 9),
            sum(self.label_distance(here, each) for each in theirs),
        )

    def allows(self, node, rules, peers):
        def apart(key, others):
            here = self.domain(self.labels[node], key)
            return here is not None and all(here != self.domain(self.labels.get(peer, {}), key) for peer in others)

        if rules["limit"] is not None and self.rank(node, rules, peers)[0] > rules["limit"]:
            return False
        for peer, theirs in peers:
            limited = theirs["limit"] is not None and not theirs["anchors"]
            if limited and self.rank(node, theirs, [(peer, None)])[0] > theirs["limit"]:
                return False
            if not all(apart(key, [peer]) for key in theirs["apart"]):
                return False
        return all(apart(key, [peer for peer, _ in peers]) for key in rules["apart"])
