"""Which server to talk to, and as whom, found as kubectl finds them."""

import logging
import os
import ssl
import time
from pathlib import Path
from typing import Any

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger

from kubenear.model.diagnostic import ClusterError, did_you_mean, quoted

_REFRESH_SECONDS = 60

# The library logs the errors that it also raises.
logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)


class Credentials:
    """Call `load` before anything else."""

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._kubeconfig, self._context = kubeconfig, context
        self._settings: Any = Configuration()
        self._loader: Any = None
        self._loaded_at = 0.0
        self.namespace = "default"

    async def load(self) -> None:
        paths = self._paths()
        try:
            if paths:
                self._loader = self._loader_for(paths)
            await self._refresh()
            settings = self._settings
            self.server: str = settings.host
            self.proxy: str | None = settings.proxy
            self.server_name: str | None = settings.tls_server_name
            self.tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
            # Clusters' own authorities often lack extensions that Python 3.13 insists on, and kubectl does not.
            self.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if settings.cert_file:
                self.tls.load_cert_chain(settings.cert_file, settings.key_file)
            if not settings.verify_ssl:
                self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE
        except ClusterError:
            raise
        except Exception as error:  # The library meets a malformed file with any kind of exception.
            source = os.pathsep.join(paths) or "the pod's service account"
            raise ClusterError(f"{source}: cannot be used as a kubeconfig: {_cause(error)}") from error

    async def headers(self) -> dict[str, str]:
        if time.monotonic() - self._loaded_at > _REFRESH_SECONDS:
            try:
                await self._refresh()
            except Exception as error:
                raise ClusterError(f"cannot renew the credentials: {_cause(error)}") from error
        token = self._settings.api_key.get("BearerToken")
        return {"Authorization": token.strip()} if token else {}

    async def _refresh(self) -> None:
        self._loaded_at = time.monotonic()
        if self._loader:
            await self._loader.load_and_set(self._settings)
        else:
            load_incluster_config(self._settings, try_refresh_token=False)

    def _paths(self) -> list[str]:
        """The kubeconfig files; none for the service account of the pod that this runs in."""
        listed = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
        wanted = [self._kubeconfig] if self._kubeconfig else listed.split(os.pathsep)
        found = [path for path in wanted if path and Path(path).expanduser().exists()]
        in_a_pod = "KUBERNETES_SERVICE_HOST" in os.environ
        if not found and (self._kubeconfig or self._context or os.environ.get("KUBECONFIG") or not in_a_pod):
            advice = "" if self._kubeconfig else "; give one with --kubeconfig or, to plan or explain, files with -f"
            raise ClusterError(f"there is no kubeconfig at {', '.join(wanted)}{advice}")
        return found

    def _loader_for(self, paths: list[str]) -> Any:
        merger: Any = KubeConfigMerger(os.pathsep.join(paths))
        # For kubectl the first file that names a current context wins; for the library, the last.
        named = (each.get("current-context") for each in merger.config_files.values())
        context = self._context or next(filter(None, named), None)
        known = [each["name"] for each in merger.config.value["contexts"]]
        if context is None:
            raise ClusterError(f"{paths[0]}: no context is current; choose one with --context")
        if context not in known:
            raise ClusterError(f"{paths[0]}: there is no context {quoted(context)}{did_you_mean(context, known)}")
        loader: Any = KubeConfigLoader(merger.config, active_context=context, config_base_path=None)
        self.namespace = loader.current_context["context"].get("namespace") or "default"
        return loader


def _cause(error: Exception) -> str:
    """Without the excerpts of the file that the libraries add, since those can hold a token."""
    if mark := getattr(error, "problem_mark", None):
        return f"line {mark.line + 1} is not valid YAML"
    if isinstance(error, TypeError | AttributeError | KeyError | AssertionError):
        return "it lacks the clusters, contexts and users that one has"
    return str(error).partition("{")[0].strip().rstrip("/") or type(error).__name__
