"""The clusters, users and contexts of a kubeconfig. A field that is empty counts as one that is not set."""

import base64
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from kubenear.model.diagnostic import ClusterError


class Extension(Struct, frozen=True):
    name: str = ""
    extension: Any = None


class Cluster(Struct, frozen=True, rename="kebab"):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()


class Variable(Struct, frozen=True):
    name: str
    value: str = ""


class ExecPlugin(Struct, frozen=True, rename="camel"):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProvider(Struct, frozen=True):
    name: str = ""
    config: dict[str, str] = {}


_USER_KEYS = {"token_file": "tokenFile", "as_user": "as"}


class User(Struct, frozen=True, rename=lambda name: _USER_KEYS.get(name, name.replace("_", "-"))):
    token: str = ""
    token_file: str = ""
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    exec: ExecPlugin | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = ""
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class Context(Struct, frozen=True):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


@dataclass(frozen=True)
class Pem:
    """Certificates or a key, with the file that holds them if one does."""

    data: bytes = field(repr=False)
    file: Path | None = None


@dataclass(frozen=True)
class Origin:
    """Where an entry was written. Errors name that place, and the entry's paths are relative to it."""

    description: str
    """The start of a message, such as `config: the user "ann"`."""
    file: Path
    name: str = ""

    def error(self, problem: str) -> ClusterError:
        return ClusterError(f"{self.description} {problem}")

    def path(self, written: str) -> Path:
        return self.file.parent / written

    def read(self, key: str, written: str) -> bytes:
        """The contents of the file that the field `key` names."""
        try:
            return self.path(written).read_bytes()
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not a path"
            # People paste a key or a token where its path belongs, so text of that length is not shown.
            shown = f" {self.path(written)}" if len(written) < 250 and written.isprintable() else ""
            raise self.error(f"has the {key}{shown}, which cannot be read: {cause}") from None

    def pem(self, key: str, written_path: str, written_data: str) -> Pem | None:
        """What the field `key` names, or what its twin `key-data` holds in base64."""
        if written_path and written_data:
            raise self.error(f"has both {key} and {key}-data; remove one")
        if written_path:
            return Pem(self.read(key, written_path), self.path(written_path))
        if not written_data:
            return None
        try:
            return Pem(base64.b64decode("".join(written_data.split()), validate=True))
        except ValueError:
            raise self.error(f"has a {key}-data that is not base64") from None


@dataclass(frozen=True)
class Selection:
    """The cluster and the user of one context, or those of the pod that this runs in."""

    context: str | None
    namespace: str
    cluster: Cluster = field(repr=False)
    cluster_origin: Origin
    user: User = field(repr=False)
    user_origin: Origin

    def authority(self) -> Pem | None:
        """The certificates that vouch for the server. With none, the system's do."""
        cluster = self.cluster
        return self.cluster_origin.pem(
            "certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data
        )
