"""The tokens that kubectl keeps in a kubeconfig for `auth-provider: oidc`.

An issuer may accept a refresh token just once, so whoever spends one must save its successor for kubectl to find.
"""

import asyncio
import base64
import math
from collections.abc import Mapping

import msgspec

from kubenear.kube.auth.login import Login, bearer
from kubenear.kube.auth.oidc_issuer import exchange_refresh_token
from kubenear.kube.kubeconfig import decoded, named_entries, read_kubeconfig
from kubenear.kube.kubeconfig_entries import Origin, User
from kubenear.kube.kubeconfig_saving import reserved_for_saving, save_provider_settings

_MARGIN_SECONDS = 10
"""How long before its expiry a token is refreshed, as by kubectl."""


class _Claims(msgspec.Struct):
    exp: float = math.inf


async def oidc_login(config: Mapping[str, str], user: Origin) -> Login:
    """The saved id-token or, once that has expired, a new one, which is then saved."""
    if login := _saved_login(config, user):
        return login
    # A thread is not cancelled with its caller, so a refresh token that has been spent is always replaced.
    return await asyncio.to_thread(_refresh, user)


def _refresh(user: Origin) -> Login:
    with reserved_for_saving(user):
        # kubectl or another copy of kubenear may have refreshed the tokens since the file was read.
        written = named_entries(read_kubeconfig(user.file), "user", user.file).get(user.name, {})
        provider = decoded(written, User, user).auth_provider
        config = provider.config if provider else {}
        if login := _saved_login(config, user):
            return login
        tokens = asyncio.run(exchange_refresh_token(config, user))
        if tokens:
            save_provider_settings(user, tokens)
    if "id-token" not in tokens:
        raise user.error('got no id-token from its OIDC issuer; log in again, with the scope "openid"')
    return _login(tokens["id-token"], user)


def _saved_login(config: Mapping[str, str], user: Origin) -> Login | None:
    """The login of the saved id-token, or None if that is to be refreshed. Raises ClusterError if it cannot be."""
    login = _login(config["id-token"], user) if config.get("id-token") else None
    if login and not login.has_expired():
        return login
    for key in ("refresh-token", "idp-issuer-url", "client-id"):
        if not config.get(key):
            problem = "an OIDC id-token that has expired" if login else "no OIDC id-token"
            raise user.error(f"has {problem}, and no {key} with which to get a new one; log in again")
    return None


def _login(id_token: str, user: Origin) -> Login:
    """Only the token's expiry is read. Its signature is for the API server to check."""
    try:
        _header, payload, _signature = id_token.split(".")
        # A JWT leaves the padding out, and the decoder ignores any that is spare.
        claims = msgspec.json.decode(base64.urlsafe_b64decode(f"{payload}=="), type=_Claims)
    except (ValueError, msgspec.DecodeError):
        raise user.error("has an OIDC id-token that is not a JWT; remove it, or log in again") from None
    return Login(bearer(id_token, user), expires_at=claims.exp - _MARGIN_SECONDS)
