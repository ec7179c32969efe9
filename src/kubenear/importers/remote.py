"""What the sources with an API have in common: one origin, verified TLS, and secrets that are never shown."""

import os
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from kubenear.model.diagnostic import InputError, SourceError

TIMEOUT_SECONDS = 60
RETRY_PAUSES = (0.5, 2.0, 5.0)
PASSING_STATUSES = (429, 500, 502, 503, 504)
_LONGEST_RETRY_AFTER = 30


def origin_of(url: str) -> tuple[str, str | None, int]:
    """Raises ValueError."""
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def secret(variable: str, file: str | None, option: str) -> str:
    try:
        value = Path(file).read_text("utf-8-sig") if file else os.environ.get(variable, "")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{option}: cannot be read: {getattr(error, 'strerror', None) or 'it is not UTF-8'}") from None
    if not (value := value.strip("\r\n")):
        raise InputError(f"{option}: the file is empty" if file else f"set {variable}, or give {option}")
    return value


def pause_for(retry_after: str | None, usual: float) -> float:
    return (
        min(int(retry_after), _LONGEST_RETRY_AFTER)
        if retry_after and retry_after.isascii() and retry_after.isdecimal()
        else usual
    )


class Server:
    def __init__(self, url: str, ca_file: str | None) -> None:
        url = url if "://" in url else f"https://{url}"
        try:
            parts, self.origin = urlsplit(url), origin_of(url)
        except ValueError:
            raise InputError("the address is no URL; write one such as https://host.example.com") from None
        if "@" in url or parts.query:
            raise InputError("the URL may hold no credentials and no query; give them in the environment or a file")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError("the address is no URL; write one such as https://host.example.com")
        self.url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/api')}"
        self.ca_file, self.secrets = ca_file, list[str]()
        try:
            self.tls = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            cause = "it holds no certificate in PEM" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(f"--ca-file: cannot be used: {cause}") from error
        self.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT

    @property
    def is_exposed(self) -> bool:
        return self.origin[0] == "http" and self.origin[1] not in ("127.0.0.1", "::1", "localhost")

    def error(self, message: str) -> SourceError:
        """A server may quote what it was sent."""
        for each in sorted(filter(None, self.secrets), key=len, reverse=True):
            message = message.replace(each, "[hidden]")
        if "CERTIFICATE_VERIFY_FAILED" in message:
            message = "its certificate is not trusted, or is for another name; give its authority with --ca-file"
        return SourceError(f"{self.url}: {message[:400]}")

    def elsewhere(self, url: str) -> SourceError:
        parts = urlsplit(url)
        where = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}" if parts.netloc else "another page"
        return self.error(f"it points to {where}, and credentials are sent only to the address that you gave")
