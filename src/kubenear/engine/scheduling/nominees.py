"""The nominated pods whose room another pod has to leave free."""

from typing import Protocol

import numpy as np

from kubenear.engine.arrays import Mask, Rows
from kubenear.engine.framework.extensions import Filter
from kubenear.engine.framework.view import NodeSubset
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod


class Requester(Protocol):
    """Who asks for room: a pod, or a group. It yields to nominees of no lower priority, other than itself."""

    @property
    def key(self) -> str: ...

    @property
    def priority(self) -> int: ...


def nominees_before(cluster: Cluster, requester: Requester, rows: Rows | None = None) -> list[tuple[int, Pod]]:
    """The nominees that it yields to. Each comes with its node's row or, given `rows`, its position among them."""
    known, own_key, priority = cluster.nodes.rows, requester.key, requester.priority
    found = [
        (known[other.nominated_node], other)
        for key, other in cluster.nominees.items()
        if other.priority >= priority and key != own_key and other.nominated_node in known
    ]
    if rows is None or not found:
        return found
    positions = {row: position for position, row in enumerate(rows.tolist())}
    return [(positions[row], other) for row, other in found if row in positions]


def nodes_with_nominees(cluster: Cluster, requester: Requester, among: Mask | None = None) -> NodeSubset | None:
    """The nodes of the nominees that it yields to, among all nodes or some. None if there are none."""
    positions: dict[int, int] = {}
    nominees = [
        (positions.setdefault(row, len(positions)), pod)
        for row, pod in nominees_before(cluster, requester)
        if among is None or among.item(row)
    ]
    return NodeSubset(np.array(list(positions), dtype=np.intp), nominees) if nominees else None


def passes(filters: list[Filter], subset: NodeSubset) -> Mask:
    """Whether each node of the subset passes the filters, both with its nominees and without."""
    passed = np.ones(len(subset.rows), dtype=np.bool_)
    variants = [bool(subset.nominees)]
    if subset.nominees and any(each.helped_by_arrivals for each in filters):
        # For any other filter, a node that passes with its nominees passes without them too.
        variants = [False, True]
    for with_nominees in variants:
        subset.with_nominees = with_nominees
        for each in filters:
            for test in each.tests(subset):
                passed &= test
    return passed
