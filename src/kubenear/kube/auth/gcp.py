"""`auth-provider: gcp`, which older GKE kubeconfigs have. kubectl dropped it in 1.26."""

import math
import shlex
from collections.abc import Mapping
from datetime import datetime

import msgspec

from kubenear.kube.auth.login import Login, bearer
from kubenear.kube.auth.programs import output_of
from kubenear.kube.kubeconfig_entries import Origin

_MARGIN_SECONDS = 10


class _Credential(msgspec.Struct):
    access_token: str
    token_expiry: datetime


class _Reply(msgspec.Struct):
    credential: _Credential


async def gcp_login(config: Mapping[str, str], user: Origin, seconds: float | None) -> Login:
    """The saved access-token or, once that has expired, one from gcloud. The new one is not saved."""
    try:
        expiry = datetime.fromisoformat(config["expiry"]).timestamp() if config.get("expiry") else math.inf
        arguments = shlex.split(config.get("cmd-args", ""))
    except ValueError:
        raise user.error("has a gcp auth-provider whose expiry or cmd-args cannot be read") from None
    saved = Login(bearer(config.get("access-token", ""), user), expires_at=expiry - _MARGIN_SECONDS)
    if saved.authorization and not saved.has_expired():
        return saved
    if not config.get("cmd-path"):
        raise user.error("has a gcp auth-provider with no valid access-token and no cmd-path; use an exec plugin")
    output = await output_of([config["cmd-path"], *arguments], user, seconds)
    try:
        credential = msgspec.json.decode(output, type=_Reply).credential
    except (ValueError, msgspec.DecodeError):
        raise user.error(f"runs {config['cmd-path']} for its credentials, which printed no access token") from None
    expires_at = credential.token_expiry.timestamp() - _MARGIN_SECONDS
    return Login(bearer(credential.access_token, user), expires_at=expires_at)
