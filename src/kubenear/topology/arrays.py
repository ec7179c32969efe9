"""Protection for the arrays that are cached and shared between callers."""

from typing import Any, TypeVar

from numpy.typing import NDArray

_Array = TypeVar("_Array", bound=NDArray[Any])


def read_only(array: _Array) -> _Array:
    """A view that raises ValueError if it is written to. It still shows what the array's owner writes.

    `values.take(view)` copies a read-only index array first, and `values[view]` does not.
    """
    view = array.view()
    view.setflags(write=False)
    return view
