"""The array types of the engine. Unless said otherwise, an array has one item per node, in name order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
"""Positions in an array."""

Values = Any
"""An array over some nodes, or the plain number or boolean of a single node.

A formula written with operators alone serves both, so one text covers the whole cluster at once and
the one node that has changed.
"""


def total_type(most: int) -> type[np.signedinteger[Any]]:
    """For scores of up to `most`, with room for twice that. int16 is several times quicker to add up than int64."""
    return np.int16 if most < 1 << 14 else np.int64


def extremes(values: Ints) -> tuple[int, int]:
    """The least and the greatest item. `argmin` and `argmax` cost half of what `min` and `max` do."""
    return values.item(values.argmin()), values.item(values.argmax())
