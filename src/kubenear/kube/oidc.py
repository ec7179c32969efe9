"""The id-token that kubectl keeps in a kubeconfig for `auth-provider: oidc`.

Only kubectl refreshes it. An issuer may accept a refresh token just once, so whoever uses one must save its successor
in the kubeconfig, and kubenear never writes that file.
"""

import base64
import math
import time
from dataclasses import dataclass, field
from typing import Any

import msgspec

from kubenear.model.diagnostic import ClusterError

_ADVICE = "run any kubectl command against this cluster, such as `kubectl version`, to refresh it"


class _Claims(msgspec.Struct):
    exp: float = math.inf


@dataclass(frozen=True)
class IdToken:
    owner: str
    """The file and the user, as the start of a message."""
    value: str = field(repr=False)
    expires_at: float
    """In seconds since 1970."""

    def has_expired(self) -> bool:
        return time.time() >= self.expires_at

    def require_valid(self) -> None:
        if self.has_expired():
            raise ClusterError(f"{self.owner} has an OIDC id-token that has expired; {_ADVICE}")


def read_id_token(provider: dict[str, Any], owner: str) -> IdToken:
    """The token of an `auth-provider` entry, expired or not. Its signature is for the API server to check."""
    value = (provider.get("config") or {}).get("id-token")
    if not value:
        raise ClusterError(f"{owner} has no OIDC id-token; {_ADVICE}")
    try:
        _header, payload, _signature = str(value).split(".")
        # A JWT leaves the padding out, and the decoder ignores any that is spare.
        claims = msgspec.json.decode(base64.urlsafe_b64decode(f"{payload}=="), type=_Claims)
    except (ValueError, msgspec.DecodeError):
        raise ClusterError(f"{owner} has an OIDC id-token that is not a JWT; remove it, and {_ADVICE}") from None
    return IdToken(owner, value, claims.exp)
