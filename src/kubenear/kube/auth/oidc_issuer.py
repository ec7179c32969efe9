"""Asking an OIDC issuer for new tokens. Nothing is sent to a peer that has not been verified."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote_plus

import aiohttp
import msgspec
from yarl import URL

from kubenear.kube.auth.login import basic
from kubenear.kube.kubeconfig_entries import Origin
from kubenear.kube.proxies import may_carry_secrets, proxy_for
from kubenear.kube.sessions import NETWORK_ERRORS, new_session, unreachable
from kubenear.kube.tls import tls_context
from kubenear.model.diagnostic import ClusterError, quoted

_TIMEOUT = aiohttp.ClientTimeout(total=30)
_MOST_REDIRECTS = 10


class _Body(msgspec.Struct):
    """The fields that are read of any reply. `error_description` is not, since issuers put the token in it."""

    token_endpoint: str | None = None
    id_token: str | None = None
    refresh_token: str | None = None
    error: str | None = None


class _Reply(NamedTuple):
    status: int
    body: _Body
    redirect: str | None

    @property
    def is_refusal(self) -> bool:
        return self.status != 200 or bool(self.body.error)


async def exchange_refresh_token(config: Mapping[str, str], user: Origin) -> dict[str, str]:
    """Spend the provider's refresh token. Returns those of `id-token` and `refresh-token` that the issuer gave."""
    issuer = _Issuer(config, user)
    endpoint = await issuer.token_endpoint()
    client, secret = config["client-id"], config.get("client-secret", "")
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    # Issuers differ in where a client must name itself. kubectl tries the header, and then the form.
    reply = await issuer.ask(endpoint, form, {"Authorization": basic(quote_plus(client), quote_plus(secret))})
    if reply.is_refusal:
        form["client_id"] = client
        if secret:
            form["client_secret"] = secret
        second = await issuer.ask(endpoint, form)
        # An issuer that wants the header has already said what is wrong.
        reply = reply if second.body.error == "invalid_client" else second
    if reply.is_refusal:
        code = reply.body.error or ""
        answer = f"{reply.status} {code}" if code.isidentifier() else str(reply.status)
        advice = "" if reply.status >= 500 else "; log in again"
        raise _failure(user, f"the issuer answered {answer}{advice}")
    tokens = {"id-token": reply.body.id_token, "refresh-token": reply.body.refresh_token}
    return {key: token for key, token in tokens.items() if token}


class _Issuer:
    def __init__(self, config: Mapping[str, str], user: Origin) -> None:
        self._address, self._user = config["idp-issuer-url"], user
        data = config.get("idp-certificate-authority-data", "")
        path = "" if data else config.get("idp-certificate-authority", "")
        # Unlike every other path in a kubeconfig, kubectl takes this one to be relative to the working directory.
        here = replace(user, file=Path(user.file.name))
        self._tls = tls_context(here.pem("idp-certificate-authority", path, data), user)

    async def token_endpoint(self) -> URL:
        url = self._url(f"{self._address.removesuffix('/')}/.well-known/openid-configuration")
        for _ in range(_MOST_REDIRECTS):
            reply = await self.ask(url)
            if reply.redirect is None:
                break
            url = url.join(self._url(reply.redirect))
        if reply.status != 200 or not reply.body.token_endpoint:
            raise _failure(self._user, f"{url.with_user(None)} answered {reply.status}, with no token_endpoint")
        return self._url(reply.body.token_endpoint)

    async def ask(self, url: URL, form: dict[str, str] | None = None, headers: dict[str, str] | None = None) -> _Reply:
        """POST the form, or GET if there is none. A redirect is returned, not followed."""
        url = url.with_user(None) if url.host else url
        proxy = proxy_for(url)
        if not url.host or not may_carry_secrets(url, proxy):
            raise _failure(self._user, f"{quoted(str(url))} is not an https:// address, so no secret is sent there")
        method = "POST" if form else "GET"
        try:
            async with new_session(proxy) as session:
                response = await session.request(
                    method, url, data=form, headers=headers, ssl=self._tls, timeout=_TIMEOUT, allow_redirects=False
                )
                data = await response.read()
        except NETWORK_ERRORS as error:
            raise _failure(self._user, str(unreachable(str(url.origin()), proxy, error))) from error
        try:
            body = msgspec.json.decode(data, type=_Body)
        except (ValueError, msgspec.DecodeError):
            body = _Body()
        return _Reply(response.status, body, response.headers.get("Location") if response.status // 100 == 3 else None)

    def _url(self, text: str) -> URL:
        try:
            return URL(text)
        except ValueError:
            raise _failure(self._user, f"{quoted(text)} is not a URL") from None


def _failure(user: Origin, cause: str) -> ClusterError:
    return user.error(f"cannot refresh its OIDC id-token: {cause}")
