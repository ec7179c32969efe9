"""The HTTP session of every source with an API: one origin, verified TLS, a time limit and retries."""

import ssl
import time
from collections.abc import Callable
from typing import Any, TypeVar

import requests
from requests.adapters import HTTPAdapter

from kubenear.importers.remote import Server, origin_of

T = TypeVar("T")
E = TypeVar("E", bound=BaseException)

TIMEOUT_SECONDS = 60
RETRY_PAUSES = (0.5, 2.0, 5.0)
_TRANSIENT_STATUSES = (429, 500, 502, 503, 504)
_LONGEST_RETRY_AFTER = 30
_NAME_MISMATCHES = (62, 64)
"""OpenSSL's X509_V_ERR_HOSTNAME_MISMATCH and X509_V_ERR_IP_ADDRESS_MISMATCH."""
_FOR_ANOTHER_NAME = (
    "its certificate is for another name; give that name with --tls-server-name, or the certificate itself "
    "with --ca-file"
)


class TransientError(Exception):
    """A failure that is worth another try. `retry_after` is the number of seconds that the server asked for."""

    def __init__(self, cause: str, retry_after: int | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


def with_retries(attempt: Callable[[], T]) -> T:
    """Calls `attempt` again after each TransientError, with a pause. The last try's error is raised."""
    for usual_pause in RETRY_PAUSES:
        try:
            return attempt()
        except TransientError as error:
            time.sleep(usual_pause if error.retry_after is None else min(error.retry_after, _LONGEST_RETRY_AFTER))
    return attempt()


def session_for(server: Server) -> requests.Session:
    """A session whose requests return a whole response, of any status, or raise SourceError.

    A request that gets no whole answer, a 429 or a 5xx is tried again. One for another origin is never sent.
    """
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, _ServerAdapter(server))
    # Otherwise a line in ~/.netrc would replace the client's credentials.
    session.auth = lambda request: request
    return session


class _BusyError(TransientError):
    def __init__(self, response: requests.Response) -> None:
        asked = response.headers.get("Retry-After", "")
        seconds = int(asked) if asked.isascii() and asked.isdecimal() else None
        super().__init__(f"it answered {response.status_code}", seconds)
        self.response = response


class _ServerAdapter(HTTPAdapter):
    """Every request passes through here, also one that a library makes for a redirect."""

    def __init__(self, server: Server) -> None:
        super().__init__()
        self._server = server
        self._fingerprint: str | None = None
        """Once the server's name has failed to match, it must show exactly the certificate in --ca-file."""

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        tls: dict[str, object] = {"ssl_context": self._server.tls}
        if self._server.origin.scheme == "https":
            tls |= {"server_hostname": self._server.tls_server_name, "assert_fingerprint": self._fingerprint}
        return host, {**pool, **tls}

    def send(self, request: requests.PreparedRequest, *_: Any, **options: Any) -> requests.Response:
        if origin_of(request.url or "") != self._server.origin:
            raise self._server.other_origin_error(request.url or "")
        options["timeout"] = TIMEOUT_SECONDS
        if self._server.ca_file:
            options["verify"] = self._server.ca_file  # Otherwise requests adds its own authorities to the context.
        try:
            return with_retries(lambda: self._send_once(request, options))
        except _BusyError as error:
            return error.response
        except TransientError as error:
            raise self._server.error(str(error)) from None

    def _send_once(self, request: requests.PreparedRequest, options: dict[str, Any]) -> requests.Response:
        try:
            response = super().send(request, **options)
            _ = response.content  # Read here, so that a body that is cut short is tried again too.
        except requests.RequestException as error:
            failure = _cause(error, ssl.SSLCertVerificationError)
            if failure and getattr(failure, "verify_code", None) in _NAME_MISMATCHES and self._pin_certificate():
                return self._send_once(request, options)
            raise self._failure(error) from None
        if response.status_code in _TRANSIENT_STATUSES:
            raise _BusyError(response)
        return response

    def _pin_certificate(self) -> bool:
        """Checks the certificate itself from now on, in place of its name. False if that cannot help."""
        if self._fingerprint or self._server.tls_server_name:
            return False
        self._fingerprint = self._server.ca_file_fingerprint()
        return self._fingerprint is not None

    def _failure(self, error: requests.RequestException) -> Exception:
        """A TransientError, unless trying again cannot help."""
        if failure := _cause(error, ssl.SSLCertVerificationError):
            if getattr(failure, "verify_code", None) in _NAME_MISMATCHES:
                return self._server.error(_FOR_ANOTHER_NAME)
            reason = getattr(failure, "verify_message", failure)
            advice = "give its authority, or the certificate itself, with --ca-file"
            return self._server.error(f"its certificate is not trusted ({reason}); {advice}")
        tls_error = _cause(error, ssl.SSLError)
        if self._fingerprint and isinstance(error, requests.exceptions.SSLError) and not tls_error:
            return self._server.error(_FOR_ANOTHER_NAME)
        if getattr(tls_error, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return self._server.error("it does not speak TLS; if that is as meant, start the address with http://")
        if _cause(error, TimeoutError):
            return TransientError(f"it did not answer within {TIMEOUT_SECONDS} s")
        if _cause(error, ConnectionRefusedError):
            return TransientError("cannot be reached: connection refused")
        return TransientError(f"cannot be reached: {error}")


def _cause(error: BaseException | None, kind: type[E]) -> E | None:
    """The error of this kind that `error` is or arose from. requests and urllib3 each wrap the socket's error."""
    while error is not None:
        if isinstance(error, kind):
            return error
        error = error.__context__
    return None
