"""Why a node cannot allocate a pod's claims, with the numbers behind it."""

import re
from typing import NamedTuple

from kubenear.engine.plugins.dynamic_resources.fits import NodeFits
from kubenear.engine.plugins.dynamic_resources.offers import Offer
from kubenear.model.devices import DeviceRequest
from kubenear.model.diagnostic import counted
from kubenear.model.quantity import MEMORY, written

_PREFIX = re.compile(r"""device\.(?:attributes|capacity)\[['"][\w.-]+['"]\]\.""")
_VALUE = r"""(?:quantity|semver)\(['"]([^'"]*)['"]\)"""
_COMPARISONS = (
    (re.compile(rf"\.compareTo\({_VALUE}\) ?([<>=!]=|[<>]) ?0(?![\w.])"), r" \2 \1"),
    (re.compile(rf"(?<![!\w])(\w+)\.isGreaterThan\({_VALUE}\)"), r"\1 > \2"),
    (re.compile(rf"(?<![!\w])(\w+)\.isLessThan\({_VALUE}\)"), r"\1 < \2"),
)


class Shortage(NamedTuple):
    needs: str
    """Such as "2 of class gpu with memory >= 40Gi"."""
    has: str
    """What the node has for that, such as "1 free of 8"."""
    free: int
    suitable: int
    """How many devices would do if none were in use."""
    requests_met: int = 0
    """How many requests come before the one that the node cannot meet."""

    def __str__(self) -> str:
        return f"needs {self.needs}; has {self.has}"


def selector_in_words(expression: str) -> str:
    """An expression without its domains, and with its comparisons of quantities and versions as operators."""
    text = _PREFIX.sub("", " ".join(expression.split()))
    for pattern, replacement in _COMPARISONS:
        text = pattern.sub(replacement, text)
    return text


def request_in_words(request: DeviceRequest) -> str:
    conditions = [selector_in_words(each) for each in request.selectors]
    if len(conditions) + len(request.capacity) > 1:
        conditions = [f"({each})" if "||" in each else each for each in conditions]
    for name, millis in request.capacity:
        conditions.append(f"{millis / 1000 if millis % 1000 else written(MEMORY, millis // 1000)} of {name}")
    amount = "all devices" if request.count is None else counted(request.count, "device")
    wanted = f"{amount} of class {request.device_class}"
    return f"{wanted} with {' and '.join(conditions)}" if conditions else wanted


def shortage_on(fits: NodeFits, node: str) -> Shortage:
    """The first request that the node cannot meet alone, or else what keeps it from meeting them together."""
    search, requests = fits.search(node), fits.requests
    usable: set[int] = set()
    for met, choices in enumerate(requests.choices):
        shortages = []
        for number in choices:
            request, free = requests.alternatives[number].request, search.free_for(number)
            usable.update(free)
            selected = [each for each in search.candidates if each.selected[number] is True]
            suitable = sum(each.amounts[number] is not None for each in selected)
            if len(free) < (request.count or max(suitable, 1)):
                has = _supply_in_words(fits.offers(node), number, request, len(free), suitable)
                shortages.append(Shortage(request_in_words(request), has, len(free), suitable))
        if len(shortages) == len(choices):
            needs, has = ", or ".join(each.needs for each in shortages), ", and ".join(each.has for each in shortages)
            most_free, most_suitable = max(each.free for each in shortages), max(each.suitable for each in shortages)
            return Shortage(needs, has, most_free, most_suitable, met)
    needs = " and ".join(request_in_words(requests.alternatives[choices[0]].request) for choices in requests.choices)
    rules = [f"{'distinct' if each.distinct else 'the same'} {each.attribute}" for each in requests.constraints]
    if rules:
        needs += f", with {' and '.join(dict.fromkeys(rules))}"
    has = f"{len(usable)} free, of which no choice meets all of that"
    return Shortage(needs, has, len(usable), len(search.candidates), len(requests.choices))


def _supply_in_words(offers: list[Offer], number: int, request: DeviceRequest, free: int, suitable: int) -> str:
    notes = []
    for offer in offers:
        pairs = [pair for pair in zip(offer.devices, offer.candidates, strict=True) if pair[1].selected[number] is True]
        if pairs and offer.pool.why_invalid:
            notes.append(f"pool {offer.pool.id.pool} is invalid: {offer.pool.why_invalid}")
        elif pairs and offer.pool.is_incomplete:
            notes.append(f"pool {offer.pool.id.pool} lacks some of its slices")
        for device, candidate in pairs:
            if not candidate.tolerated[number]:
                taints = [each for each in device.taints if each.blocks]
                blocking = [each for each in taints if not any(own.tolerates(each) for own in request.tolerations)]
                notes.append(f"it does not tolerate the device taint {blocking[0]}")
    supply = f"{free} free of {suitable}" if suitable else "none"
    return f"{supply} ({'; '.join(dict.fromkeys(notes))})" if notes else supply
