"""How many free devices there are for a request, in a form that the group solver can count with."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Ints, Rows
from kubenear.engine.plugins.dynamic_resources.fits import NodeFits, fits_of
from kubenear.engine.plugins.dynamic_resources.offers import Demand
from kubenear.engine.state.cluster import Cluster
from kubenear.model.devices import ClaimSpec, DeviceId, DeviceRequest, DeviceToleration
from kubenear.model.quantity import LARGEST

_ANY_TAINT = (DeviceToleration("", None, ""),)
_UNLIMITED = LARGEST >> 24
"""For a device that can be shared. Many of these add up without overflow."""


def least_counts(specs: Iterable[ClaimSpec]) -> Counter[DeviceRequest]:
    """How many devices the claims take at least: of each class, and of each class with the same selectors.

    Requests with alternatives or with admin access are left out, since they need not take any of a class.
    """
    counts: Counter[DeviceRequest] = Counter()
    for spec in specs:
        for request, *others in spec.requests:
            if not others and not request.admin_access:
                of_class = DeviceRequest("", request.device_class, tolerations=_ANY_TAINT)
                for kind in {of_class, replace(of_class, selectors=request.selectors)}:
                    counts[kind] += request.count or 1
    return counts


def fits_for_one(cluster: Cluster, request: DeviceRequest) -> NodeFits:
    """For a claim with this request alone."""
    spec = ClaimSpec(((request,),))
    return fits_of(cluster, Demand((spec,), (cluster.devices.classes[request.device_class],)))


def stock_of(cluster: Cluster, request: DeviceRequest) -> tuple[Rows, Ints]:
    """Each node's domain, and the free devices for the request in each. Nodes that reach one device share a domain."""
    fits, count = fits_for_one(cluster, request), len(cluster.nodes)
    cells, stock = np.arange(count), np.zeros(count + 1, dtype=np.int64)
    first_rows: dict[DeviceId, int] = {}
    for row, name in enumerate(cluster.nodes.names):
        for offer in fits.offers(name):
            for device, candidate in zip(offer.devices, offer.candidates, strict=True):
                if candidate.in_use:
                    continue
                first = first_rows.setdefault(DeviceId(*offer.pool.id, device.name), row)
                if first == row:
                    stock[cells[row]] += _UNLIMITED if candidate.is_shareable else 1
                elif cells[first] != cells[row]:
                    kept, merged = cells[first], cells[row]
                    stock[kept] += stock[merged]
                    stock[merged] = 0
                    cells[cells == merged] = kept
    return cells, stock


def has_shared_devices(fits: NodeFits) -> bool:
    """Whether what one node takes for these claims can lessen what another has."""
    seen = set()
    for name in fits.nodes.names:
        for offer in fits.offers(name):
            if offer.devices and offer.pool.id in seen:
                return True
            seen.add(offer.pool.id)
    return False
