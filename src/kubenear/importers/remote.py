"""The address and the credentials of a source with an API, and errors that never show the credentials."""

import hashlib
import os
import re
import ssl
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from kubenear.model.diagnostic import InputError, SourceError

_CERTIFICATE = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)


class Origin(NamedTuple):
    scheme: str
    host: str | None
    port: int


def origin_of(url: str) -> Origin:
    """Raises ValueError."""
    parts = urlsplit(url)
    return Origin(parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80))


def secret(variable: str, file: str | None, option: str) -> str:
    """The text of `file`, which the user gave with `option`, or else that of the environment variable."""
    try:
        value = Path(file).read_text("utf-8-sig") if file else os.environ.get(variable, "")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{option}: cannot be read: {getattr(error, 'strerror', None) or 'it is not UTF-8'}") from None
    value = value.strip("\r\n")
    if not value:
        raise InputError(f"{option}: the file is empty" if file else f"set {variable}, or give {option}")
    return value


class Server:
    """The address that the user gave. A client adds each credential that it holds to `secrets`."""

    def __init__(self, url: str, ca_file: str | None, tls_server_name: str | None = None) -> None:
        url = url if "://" in url else f"https://{url}"
        try:
            parts = urlsplit(url)
            self.origin = origin_of(url)
        except ValueError:
            raise InputError("the address is no URL; write one such as https://host.example.com") from None
        if "@" in url or parts.query:
            raise InputError("the URL may hold no credentials and no query; give them in the environment or a file")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError("the address is no URL; write one such as https://host.example.com")
        self.url = (
            f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/api/v1').removesuffix('/api')}"
        )
        self.ca_file = ca_file
        self.tls_server_name = tls_server_name
        """The name that its certificate must have, if that is not the host's."""
        self.secrets: list[str] = []
        try:
            self.tls = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            cause = "it holds no certificate in PEM" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(f"--ca-file: cannot be used: {cause}") from error
        # The same on every Python: an authority needs no keyUsage, and need not be a root.
        self.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self.tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN

    def ca_file_fingerprint(self) -> str | None:
        """The SHA-256 of the first certificate in the file that the user gave."""
        found = _CERTIFICATE.search(Path(self.ca_file).read_text("latin-1")) if self.ca_file else None
        return hashlib.sha256(ssl.PEM_cert_to_DER_cert(found[0])).hexdigest() if found else None

    @property
    def is_exposed(self) -> bool:
        """Whether requests cross a network unencrypted."""
        return self.origin.scheme == "http" and self.origin.host not in ("127.0.0.1", "::1", "localhost")

    def error(self, message: str) -> SourceError:
        """An error about this server, with the secrets hidden, since a server may quote what it was sent."""
        for each in sorted(filter(None, self.secrets), key=len, reverse=True):
            message = message.replace(each, "[hidden]")
        return SourceError(f"{self.url}: {message[:400]}")

    def other_origin_error(self, url: str) -> SourceError:
        """The error for a redirect or a link that is not followed."""
        parts = urlsplit(url)
        where = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}" if parts.netloc else "another page"
        return self.error(f"it points to {where}, and credentials are sent only to the address that you gave")
