"""Why the API server would not create an object that is valid in itself."""

from typing import Literal

from msgspec import Struct

RefusalKind = Literal["quota", "limit-range", "namespace-selector"]
REFUSAL_KINDS: tuple[RefusalKind, ...] = "quota", "limit-range", "namespace-selector"


class Refusal(Struct, frozen=True, cache_hash=True):
    kind: RefusalKind
    message: str
    """The API server's words, as a controller's FailedCreate event has them."""
    summary: str
    """The same in plain words, with the name of the object that refuses."""
    fix: str
    field: tuple[str | int, ...] = ()
    """The path, below the pod's spec, of what is refused. It is empty if no one field is to blame."""
    is_shortage: bool = False
    """True if a quota is used up, so that the same object may be created once others are gone."""
