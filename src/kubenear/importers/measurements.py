"""From time series between sources and targets, such as a ping mesh, to distances between domains."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from kubenear.importers.fabric import Fabric, Place
from kubenear.model.diagnostic import InputError, counted, did_you_mean, quoted, some

_COUNTER_ENDINGS = ("_total", "_sum", "_count", "_bucket")


class Series(NamedTuple):
    labels: dict[str, str]
    samples: list[float]


Measurements = dict[tuple[str, str], float]
"""A typical value for each source and target, under the names that the series give them."""


def typical_values(
    fabric: Fabric, series: Sequence[Series], source_label: str, target_label: str, keep_zeros: bool
) -> Measurements:
    """The median of each pair's samples. Raises InputError, and adds warnings to `fabric`.

    Probes report a failure as NaN, infinity, a negative number or zero, so none of those is a measurement.
    """
    _check_series(series, source_label, target_label)
    samples: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    unlabelled = 0
    for each in series:
        source, target = each.labels.get(source_label), each.labels.get(target_label)
        if not (source and target):
            unlabelled += 1
        elif source != target:
            samples[source, target] += each.samples
    if unlabelled:
        fabric.warn(f"skipped {unlabelled:,} series without both of the labels {source_label} and {target_label}")
    values = {}
    failed = []
    for (source, target), taken in samples.items():
        valid = [value for value in taken if 0 < value < math.inf or (keep_zeros and value == 0)]
        if valid:
            values[source, target] = abs(median(valid))
        else:
            failed.append(f"{source} to {target}")
    if failed:
        fabric.warn(f"only zeros, NaN or other failed probes, so no measurement, for {some(sorted(failed), 5)}")
    return values


def _check_series(series: Sequence[Series], source_label: str, target_label: str) -> None:
    """Refuses what is plainly not one measure of distance."""
    if not series:
        raise InputError("the query gives no series in that window; try it in Prometheus, or give a longer --window")
    keys = {key for each in series for key in each.labels} - {"__name__"}
    for option, label in (("--source-label", source_label), ("--target-label", target_label)):
        if label not in keys:
            advice = did_you_mean(label, keys) or f"; their labels are {some(sorted(keys), 20) or 'none'}"
            raise InputError(f"{option}: no series has the label {quoted(label)}{advice}")
    if source_label == target_label:
        raise InputError("--source-label and --target-label must differ")
    names = sorted({each.labels["__name__"] for each in series if "__name__" in each.labels})
    if "le" in keys:
        raise InputError("the query gives a histogram's buckets; take a number with histogram_quantile(0.5, ...)")
    if len(names) > 1:
        raise InputError(f"the query gives several metrics, {some(names)}; choose one")
    if names and names[0].endswith(_COUNTER_ENDINGS):
        raise InputError(
            f"{names[0]} is a counter, not a distance; for a mean, divide rate(..._sum) by rate(..._count)"
        )


def link_domains(fabric: Fabric, values: Measurements, places: Mapping[str, Place]) -> None:
    """Links each two domains by the median over their sources and targets, in the direction where it is larger.

    `places` has the domain of each source and target that is in one.
    """
    between: defaultdict[tuple[Place, Place], list[float]] = defaultdict(list)
    for (source, target), value in values.items():
        if source in places and target in places:
            between[places[source], places[target]].append(value)
    for (one, other), measured in between.items():
        fabric.link(one, other, median(measured))


def warn_of_unmeasured(fabric: Fabric, domains: set[Place]) -> None:
    """`domains` are all those that the matrix should cover."""
    total = len(domains) * (len(domains) - 1) // 2
    missing = total - len(fabric.links)
    if not missing:
        return
    message = f"no measurement for {missing:,} of {counted(total, 'pair')}, which no max-distance will allow"
    linked = {end for ends, _ in fabric.links for end in ends}
    if absent := sorted("/".join(name.text for name in place if name) for place in domains - linked):
        message += f"; none at all for {some(absent, 5)}"
    fabric.warn(message)
