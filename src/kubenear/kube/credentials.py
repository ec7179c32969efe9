"""Which server to talk to, and as whom, found as kubectl finds them and kept fresh."""

import asyncio
import copy
import logging
import math
import time

from yarl import URL

from kubenear.kube.auth.impersonation import impersonation_headers
from kubenear.kube.auth.login import Login, basic
from kubenear.kube.auth.methods import log_in, runs_a_plugin
from kubenear.kube.kubeconfig import find_kubeconfigs, select
from kubenear.kube.kubeconfig_entries import Pem, Selection
from kubenear.kube.proxies import may_carry_secrets, proxy_address, proxy_for
from kubenear.kube.tls import add_client_certificate, tls_context
from kubenear.model.access import ClusterAccess
from kubenear.model.diagnostic import ClusterError

_REFRESH_SECONDS = 60
_LEAST_SECONDS = 0.2
"""The shortest time between two renewals. It doubles with each that fails in a row, up to 64 times as long."""
_PLUGIN_SECONDS = 30
"""How long a plugin may take to renew. Its first run may wait for a person, and has no limit."""

log = logging.getLogger("kubenear")


class Credentials:
    """Call `load` before anything else. They belong to one event loop.

    They are renewed when they expire and when the server refuses them, and files that hold them are read again each
    minute. The server and the proxy never change.
    """

    def __init__(self, access: ClusterAccess) -> None:
        self._access = access
        self._files = find_kubeconfigs(access)
        self._selection = selection = select(self._files, access.context)
        self.context, self.namespace = selection.context, selection.namespace
        self._url = _server_url(selection)
        self.server = str(self._url.with_user(None))
        self.proxy = _proxy(selection, self._url)
        self.server_name: str | None = None
        self.generation = 0
        """Counts the times that they have changed."""
        self._login = Login()
        self._headers: list[tuple[str, str]] = []
        self._certificates: tuple[Pem | None, bool, tuple[Pem, Pem] | None] | None = None
        self._renewal: asyncio.Task[None] | None = None
        self._read_at = -math.inf
        self._failures = 0

    async def load(self) -> None:
        await self._log_in(self._selection, None)
        self._read_at = time.monotonic()

    def for_another_loop(self) -> "Credentials":
        """A copy that is loaded already, and is renewed on its own from now on."""
        other = copy.copy(self)
        other._renewal = None
        return other

    async def headers(self) -> list[tuple[str, str]]:
        """Those that every request carries."""
        is_due = time.monotonic() - self._read_at > _REFRESH_SECONDS and self._renewal is None
        if is_due or self._login.has_expired():
            await self._renew(was_refused=False)
        return self._headers

    async def renew(self, refused: int) -> bool:
        """Get the credentials again, since the server has refused that generation. Returns whether they changed."""
        if self.generation == refused:
            await self._renew(was_refused=True)
        return self.generation != refused

    async def _renew(self, was_refused: bool) -> None:
        """Callers share one renewal, which goes on if they stop waiting, so that a slow plugin does finish."""
        if self._renewal is None:
            if time.monotonic() - self._read_at < _LEAST_SECONDS * 2 ** min(self._failures, 6):
                return
            self._renewal = asyncio.create_task(self._try_to_renew(was_refused))
        await asyncio.shield(self._renewal)

    async def _try_to_renew(self, was_refused: bool) -> None:
        """A failure is only logged, since the old credentials may still be good."""
        selection = self._selection
        provider = selection.user.auth_provider
        try:
            # kubectl saves new OIDC tokens in the kubeconfig, so for those it is the file that holds them.
            if was_refused or (provider and provider.name == "oidc"):
                await self._log_in(self._select_again(), _PLUGIN_SECONDS)
            elif (provider or runs_a_plugin(selection.user)) and not self._login.has_expired():
                # The program is not run again, but the cluster's authority may have been replaced.
                self._adopt(selection, self._login)
            else:
                await self._log_in(selection, _PLUGIN_SECONDS)
            self._failures = 0
        except ClusterError as error:
            self._failures += 1
            log.warning("cannot renew the credentials: %s", error)
        finally:
            self._read_at, self._renewal = time.monotonic(), None

    def _select_again(self) -> Selection:
        """The same context as the files now have it. A pipe, as from `--kubeconfig <(...)`, can be read only once."""
        if not all(file.is_file() for file in self._files):
            return self._selection
        selection = select(self._files, self.context)
        if selection.cluster.server != self._selection.cluster.server:
            raise selection.cluster_origin.error("now has another server")
        return selection

    async def _log_in(self, selection: Selection, seconds: float | None) -> None:
        login = Login()
        if may_carry_secrets(self._url, self.proxy):
            login = await log_in(selection, self._access.stdin_in_use, seconds)
        self._adopt(selection, login)

    def _adopt(self, selection: Selection, login: Login) -> None:
        """Use these from now on or, if they cannot be used, raise ClusterError and change nothing."""
        cluster = selection.cluster
        headers = impersonation_headers(selection, self._access)
        if login.authorization:
            headers.append(("Authorization", login.authorization))
        elif self._url.user and may_carry_secrets(self._url, self.proxy):
            headers.append(("Authorization", basic(self._url.user, self._url.password or "")))
        if cluster.disable_compression:
            headers.append(("Accept-Encoding", "identity"))
        authority, verify = selection.authority(), not cluster.insecure_skip_tls_verify
        certificates = authority, verify, login.certificate_and_key
        # aiohttp shares no connection between two contexts, so a new certificate is shown from the next request on.
        if certificates != self._certificates:
            tls = tls_context(authority, selection.cluster_origin, verify)
            if login.certificate_and_key:
                add_client_certificate(tls, *login.certificate_and_key, selection.user_origin)
            self.tls = tls
        if (headers, certificates) != (self._headers, self._certificates):
            self.generation += 1
        self._selection, self._login, self._headers, self._certificates = selection, login, headers, certificates
        self.server_name = cluster.tls_server_name or None


def _server_url(selection: Selection) -> URL:
    """As for kubectl, a server without a scheme is one over plain HTTP."""
    written = selection.cluster.server.strip()
    if not written:
        raise selection.cluster_origin.error("has no server")
    try:
        url = URL(written if "://" in written else f"http://{written}")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.raw_host:
        raise selection.cluster_origin.error("has a server that is not a URL such as https://HOST:PORT")
    return url.with_query(None).with_fragment(None)


def _proxy(selection: Selection, server: URL) -> URL | None:
    if written := selection.cluster.proxy_url:
        return proxy_address(written, f"{selection.cluster_origin.description} has a proxy-url that")
    return proxy_for(server)
