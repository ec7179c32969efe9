"""What every way of authenticating ends in."""

import base64
import math
import time
from dataclasses import dataclass, field

from kubenear.kube.kubeconfig_entries import Origin, Pem


@dataclass(frozen=True)
class Login:
    """What is shown to the API server. With neither part, the client is anonymous."""

    authorization: str = field(default="", repr=False)
    """The value of the Authorization header."""
    certificate_and_key: tuple[Pem, Pem] | None = None
    expires_at: float = math.inf
    """When another must be fetched, in seconds since 1970."""

    def has_expired(self) -> bool:
        return time.time() >= self.expires_at


def bearer(token: str, user: Origin) -> str:
    """The Authorization header for a token, or nothing for an empty one."""
    token = token.strip()
    if not token.isprintable():
        raise user.error("has a token with a line break or a control character in it")
    return f"Bearer {token}" if token else ""


def basic(name: str, password: str) -> str:
    """The Authorization header for a name and a password."""
    return f"Basic {base64.b64encode(f'{name}:{password}'.encode()).decode()}"
