"""Random racks, matrices and topology annotations."""

from tests.support.objects import HOST, RACK, SWITCH, ZONE, matrix

VALUES = {
    "topology.kubernetes.io/region": ("east", "west"),
    ZONE: ("a", "b", "c"),
    RACK: ("r1", "r2", "r3", "r4", "r5"),
    SWITCH: ("s1", "s2", "s3", "r1", "r2"),
}
NAMES = (
    *dict.fromkeys(value for values in VALUES.values() for value in values),
    "a/r1",
    "b/r1",
    "b/r2",
    "east/a",
    "r1/r1",
    "spine",
    "n1",
    "n2",
)


def random_labels(dice, count):
    """A few well-nested racks, so that some names are unique, with a label missing here and there."""
    keys = [key for key in VALUES if dice.chance(0.8)]
    places = [{key: dice.choice(VALUES[key]) for key in keys} for _ in range(dice.randint(2, 6))]
    return [{key: value for key, value in dice.choice(places).items() if dice.chance(0.93)} for _ in range(count)]


def random_matrix(dice):
    """None, or a matrix that has both metrics."""
    if dice.chance(0.2):
        return None
    entries = {("x", "y", "hop_count"): 1, ("x", "y", "ms"): 1}
    for _ in range(dice.randint(1, 25)):
        entries[(*dice.sample(NAMES, 2), dice.choice(("hop_count", "hop_count", "ms")))] = dice.choice(
            (0, 0.1, 0.2, 0.3, 1, 2, 5)
        )
    links = [(source, target, distance, metric) for (source, target, metric), distance in entries.items()]
    return matrix(*links, **dice.choice(({}, {}, {"paths": True}, {"paths": False})))


def random_rules(dice, with_metric):
    """The rules as values, and as annotations."""
    level = dice.choice((ZONE, RACK, RACK, SWITCH, HOST))
    anchors = dice.several(VALUES.get(level, ("n1", "n2"))) if dice.chance(0.4) else []
    limit = dice.choice((None, None, 0, 0.3, 1, 2, 6))
    apart = dice.several((ZONE, RACK, SWITCH, HOST)) if dice.chance(0.25) else []
    metric = "ms" if with_metric and dice.chance(0.3) else None
    annotations = {
        "group": "g",
        "affinity": " , ".join(f"{level}={each}" for each in anchors) or level,
        "max-distance": None if limit is None else str(limit),
        "anti-affinity": ",".join(apart),
        "metric": metric,
    }
    rules = {"level": level, "anchors": anchors, "limit": limit, "apart": apart, "metric": metric or "hop_count"}
    return rules, {key: value for key, value in annotations.items() if value}
