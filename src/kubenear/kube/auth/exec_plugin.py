"""Exec credential plugins, such as those of EKS, GKE, AKS and kubelogin."""

import base64
import math
import os
import shutil
from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from kubenear.kube.auth.login import Login, bearer
from kubenear.kube.auth.programs import output_of
from kubenear.kube.kubeconfig_entries import ExecPlugin, Origin, Pem, Selection
from kubenear.manifests.syntax.document import Document
from kubenear.manifests.syntax.parsing import parse
from kubenear.model.diagnostic import quoted

_GROUP = "client.authentication.k8s.io"
_API_VERSIONS = (f"{_GROUP}/v1", f"{_GROUP}/v1beta1", f"{_GROUP}/v1alpha1")


class _Status(Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _ExecCredential(Struct, rename="camel"):
    api_version: str
    status: _Status


async def plugin_login(plugin: ExecPlugin, selection: Selection, stdin_in_use: bool, seconds: float | None) -> Login:
    """Run the plugin once. No error shows what it printed on standard output."""
    user = selection.user_origin
    if plugin.api_version not in _API_VERSIONS:
        raise user.error(f"has an exec plugin of the unknown apiVersion {quoted(plugin.api_version)}; use {_GROUP}/v1")
    interactive = _is_interactive(plugin, user, stdin_in_use)
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(selection)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    environment = dict(os.environ) | {each.name: each.value for each in plugin.env}
    environment["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    command = [_program(plugin.command, user), *plugin.args]
    output = await output_of(command, user, seconds, environment, interactive, plugin.install_hint)
    return _login(output, plugin, user)


def _program(command: str, user: Origin) -> str:
    """A path starts at the kubeconfig. A bare name is looked for on our own PATH first, whatever the plugin's is."""
    if "/" in command or os.sep in command:
        return str(user.path(command))
    return shutil.which(command) or command


def _is_interactive(plugin: ExecPlugin, user: Origin, stdin_in_use: bool) -> bool:
    is_available = os.isatty(0) and not stdin_in_use
    if plugin.interactive_mode == "Always" and not is_available:
        cause = "is read for -f -" if stdin_in_use else "is not a terminal"
        raise user.error(f"has an exec plugin with interactiveMode: Always, but standard input {cause}")
    return is_available and plugin.interactive_mode != "Never"


def _cluster_info(selection: Selection) -> dict[str, Any]:
    cluster, authority = selection.cluster, selection.authority()
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority.data).decode() if authority else "",
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    extensions = {each.name: each.extension for each in cluster.extensions}
    return {key: value for key, value in fields.items() if value} | {"config": extensions.get(f"{_GROUP}/exec")}


def _login(output: bytes, plugin: ExecPlugin, user: Origin) -> Login:
    runs = f"runs {plugin.command} for its credentials, which"
    printed = next(iter(parse(output, plugin.command)[0]), None)
    if not isinstance(printed, Document) or not isinstance(printed.value, dict):
        raise user.error(f"{runs} printed no ExecCredential")
    try:
        credential = msgspec.convert(printed.value, _ExecCredential)
    except msgspec.ValidationError as error:
        raise user.error(f"{runs} printed an ExecCredential that is not valid: {error}") from None
    if credential.api_version != plugin.api_version:
        raise user.error(f"{runs} answered in {quoted(credential.api_version)}, not in {plugin.api_version}")
    status = credential.status
    certificate, key = status.client_certificate_data, status.client_key_data
    if bool(certificate) != bool(key):
        raise user.error(f"{runs} gave only one of a certificate and its key")
    if not status.token and not certificate:
        raise user.error(f"{runs} gave neither a token nor a certificate")
    pair = (Pem(certificate.encode()), Pem(key.encode())) if certificate and key else None
    expiry = status.expiration_timestamp
    # Go writes a time that is not set as the year 1.
    expires_at = expiry.timestamp() if expiry and expiry.year > 1 else math.inf
    return Login(bearer(status.token or "", user), pair, expires_at)
