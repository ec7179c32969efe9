"""Which server to talk to, and as whom, found as kubectl finds them."""

import asyncio
import logging
import os
import ssl
import time
from pathlib import Path
from typing import Any

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader

from kubenear.kube.kubeconfig import merged_kubeconfig
from kubenear.kube.oidc import IdToken, read_id_token
from kubenear.model.diagnostic import ClusterError, did_you_mean, quoted

_REFRESH_SECONDS = 60
_LEAST_SECONDS = 0.2
"""The shortest time between two readings."""
_PLUGIN_SECONDS = 30
_IMPERSONATION_KEYS = ("as", "as-groups", "as-uid", "as-user-extra")

# The library logs the errors that it also raises.
logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)


class Credentials:
    """Call `load` before anything else. Tokens and certificates are read again each minute, and when refused."""

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._kubeconfig = kubeconfig
        self.context = context
        self._loader: Any = None
        self._id_token: IdToken | None = None
        self._loaded_at = 0.0
        self._lock = asyncio.Lock()
        self._headers: dict[str, str] = {}
        self._tls_files: object = None
        self.generation = 0
        """Counts the times that they have changed."""
        self.namespace = "default"
        self.server = ""

    async def load(self) -> None:
        self._files = self._paths()
        try:
            await self._read(afresh=True)
        except ClusterError:
            raise
        except Exception as error:  # The library meets a malformed file with any kind of exception.
            source = os.pathsep.join(self._files) or "the pod's service account"
            raise ClusterError(f"{source}: cannot be used as a kubeconfig: {_cause(error)}") from error
        if self._id_token:
            self._id_token.require_valid()

    async def headers(self) -> dict[str, str]:
        """Raises ClusterError while the kubeconfig's OIDC id-token is an expired one."""
        if self._id_token and self._id_token.has_expired():
            await self._read_again(afresh=True)
        elif time.monotonic() - self._loaded_at > _REFRESH_SECONDS and not self._lock.locked():
            # A new id-token can only come from the file, where kubectl saves it.
            await self._read_again(afresh=self._id_token is not None)
        if self._id_token:
            self._id_token.require_valid()
        return self._headers

    async def renew(self, refused: int) -> bool:
        """Read the credentials again, since the server has refused that generation. Returns whether they changed."""
        await self._read_again(afresh=True, unless_after=refused)
        return self.generation != refused

    async def _read_again(self, afresh: bool, unless_after: int | None = None) -> None:
        """A failure is only logged, since the old credentials may still be good."""
        async with self._lock:
            if unless_after in (None, self.generation) and time.monotonic() - self._loaded_at > _LEAST_SECONDS:
                try:
                    await self._read(afresh)
                except Exception as error:
                    logging.getLogger("kubenear").warning("cannot renew the credentials: %s", _cause(error))

    async def _read(self, afresh: bool) -> None:
        """Unless `afresh`, the loader is kept, and it does not run an exec plugin again until its token expires."""
        self._loaded_at = time.monotonic()
        settings = Configuration()
        id_token = self._id_token
        if self._files:
            if afresh:
                self._loader, id_token = self._loader_for(self._files)
            async with asyncio.timeout(_PLUGIN_SECONDS if self.server else None):
                await self._loader.load_and_set(settings)
        else:
            load_incluster_config(settings, try_refresh_token=False)
        self._adopt(settings)
        self._id_token = id_token

    def _adopt(self, settings: Configuration) -> None:
        if self.server not in ("", settings.host):
            raise ClusterError("the kubeconfig now names another server")
        token = settings.api_key.get("BearerToken")
        headers = {"Authorization": token.strip()} if token else {}
        paths = settings.ssl_ca_cert, settings.cert_file, settings.key_file
        tls_files = [each and Path(each).read_bytes() for each in paths]
        if tls_files != self._tls_files:
            self.tls = _tls(settings)
        if (headers, tls_files) != (self._headers, self._tls_files):
            self.generation += 1
        self._headers = headers
        self._tls_files = tls_files
        self.server = str(settings.host)
        self.proxy: str | None = settings.proxy
        self.server_name: str | None = settings.tls_server_name

    def _paths(self) -> list[str]:
        """The kubeconfig files; none for the service account of the pod that this runs in."""
        listed = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
        wanted = [self._kubeconfig] if self._kubeconfig else listed.split(os.pathsep)
        found = [path for path in wanted if path and Path(path).expanduser().exists()]
        in_a_pod = "KUBERNETES_SERVICE_HOST" in os.environ
        if not found and (self._kubeconfig or self.context or os.environ.get("KUBECONFIG") or not in_a_pod):
            advice = (
                "" if self._kubeconfig else "; give one with --kubeconfig or, to ask about files, the Nodes with -f"
            )
            raise ClusterError(f"there is no kubeconfig at {', '.join(wanted)}{advice}")
        return found

    def _loader_for(self, paths: list[str]) -> tuple[Any, IdToken | None]:
        config = merged_kubeconfig(paths)
        context = self.context or config.value["current-context"]
        known = [each["name"] for each in config.value["contexts"]]
        if context is None:
            raise ClusterError(f"{paths[0]}: no context is current; choose one with --context")
        if context not in known:
            raise ClusterError(f"{paths[0]}: there is no context {quoted(context)}{did_you_mean(context, known)}")
        id_token = _prepare_user(config, context)
        loader: Any = KubeConfigLoader(config, active_context=context, config_base_path=None)
        self.context = context
        self.namespace = loader.current_context["context"].get("namespace") or "default"
        return loader, id_token


def _prepare_user(config: Any, context: str) -> IdToken | None:
    """Keep the context's user from the two things that the library gets wrong. Returns its id-token, if it has one.

    The library ignores impersonation, and would act with the user's own rights. It refreshes an OIDC token without
    verifying the issuer, so it is given the id-token as a plain token; that changes `config` in memory only.
    """
    name = config["contexts"].get_with_name(context)["context"].safe_get("user")
    entry = config["users"].get_with_name(name, safe=True)
    if not entry:
        return None
    user = entry["user"].value
    owner = f"{entry.path}: the user {quoted(str(name))}"
    if keys := [key for key in _IMPERSONATION_KEYS if user.get(key)]:
        listed = ", ".join(map(quoted, keys))
        raise ClusterError(f"{owner} has {listed}, but kubenear cannot impersonate; choose another user's --context")
    provider = user.get("auth-provider") or {}
    if provider.get("name") != "oidc":
        return None
    id_token = read_id_token(provider, owner)
    del user["auth-provider"]
    user.pop("exec", None)
    user["token"] = id_token.value
    return id_token


def _tls(settings: Any) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    # Clusters' own authorities often lack extensions that Python 3.13 insists on, and kubectl does not.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    if not settings.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return tls


def _cause(error: Exception) -> str:
    """The error's text, without the excerpts of the file that the libraries add, since those can hold a token."""
    if isinstance(error, TypeError | AttributeError | KeyError | AssertionError):
        return "it lacks the clusters, contexts and users that one has"
    return str(error).partition("{")[0].strip().rstrip("/") or type(error).__name__
