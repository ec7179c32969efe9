"""Choosing among the ways to authenticate that a user's entry has, in kubectl's order."""

from dataclasses import replace

from kubenear.kube.auth.login import Login, basic, bearer
from kubenear.kube.kubeconfig_entries import AuthProvider, Origin, Pem, Selection, User
from kubenear.model.diagnostic import ClusterError, quoted


def runs_a_plugin(user: User) -> bool:
    """Whether the login comes from the exec plugin. A token, a password or a certificate beside it is used instead."""
    others = user.token, user.token_file, user.username, user.client_certificate, user.client_certificate_data
    return user.exec is not None and not any(others)


async def log_in(selection: Selection, stdin_in_use: bool, seconds: float | None) -> Login:
    """Read the user's files, run its plugin or refresh its tokens. A program gets `seconds` to finish, if given.

    The modules for plugins and providers are loaded only for a user that has one.
    """
    user, origin = selection.user, selection.user_origin
    if user.exec and user.auth_provider:
        raise origin.error("has both exec and auth-provider; remove one")
    if user.exec and runs_a_plugin(user):
        from kubenear.kube.auth.exec_plugin import plugin_login

        return await plugin_login(user.exec, selection, stdin_in_use, seconds)
    login = Login(_written_authorization(user, origin), _written_certificate(user, origin))
    if user.auth_provider is None or login.authorization:
        return login
    if provided := await _provider_login(user.auth_provider, origin, seconds):
        return replace(provided, certificate_and_key=login.certificate_and_key)
    if login.certificate_and_key is None:
        name = quoted(user.auth_provider.name)
        raise origin.error(f"has the auth-provider {name}, which kubectl does not have either; use an exec plugin")
    return login


async def _provider_login(provider: AuthProvider, origin: Origin, seconds: float | None) -> Login | None:
    if provider.name == "oidc":
        from kubenear.kube.auth.oidc import oidc_login

        return await oidc_login(provider.config, origin)
    if provider.name == "gcp":
        from kubenear.kube.auth.gcp import gcp_login

        return await gcp_login(provider.config, origin, seconds)
    return None


def _written_authorization(user: User, origin: Origin) -> str:
    if user.username and (user.token or user.token_file):
        raise origin.error("has both a token and a username; remove one")
    if user.username:
        return basic(user.username, user.password)
    if user.token_file:
        try:
            return _token_of_file(user.token_file, origin)
        except ClusterError:
            if not user.token:
                raise
    return bearer(user.token, origin)


def _token_of_file(written: str, origin: Origin) -> str:
    token = origin.read("tokenFile", written).decode("utf-8-sig", errors="replace")
    if not token.strip():
        raise origin.error(f"has the tokenFile {origin.path(written)}, which is empty")
    return bearer(token, origin)


def _written_certificate(user: User, origin: Origin) -> tuple[Pem, Pem] | None:
    certificate = origin.pem("client-certificate", user.client_certificate, user.client_certificate_data)
    if certificate is None:
        return None
    key = origin.pem("client-key", user.client_key, user.client_key_data)
    if key is None and certificate.file is None:
        raise origin.error("has a client certificate, but no client-key or client-key-data")
    # One file may hold both.
    return certificate, key or certificate
