"""The HTTP session of every source with an API: one origin, verified TLS, a time limit and retries."""

import ssl
import time
from collections.abc import Callable
from typing import Any, TypeVar

import requests
from requests.adapters import HTTPAdapter

from kubenear.importers.remote import Server, origin_of

T = TypeVar("T")

TIMEOUT_SECONDS = 60
RETRY_PAUSES = (0.5, 2.0, 5.0)
_TRANSIENT_STATUSES = (429, 500, 502, 503, 504)
_LONGEST_RETRY_AFTER = 30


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
    """Every request passes through here, also one that a library makes for a redirect or a `next` link."""

    def __init__(self, server: Server) -> None:
        super().__init__()
        self._server = server

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {**pool, "ssl_context": self._server.tls}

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
            if _is_caused_by(error, ssl.SSLCertVerificationError):
                problem = "its certificate is not trusted, or is for another name; give its authority with --ca-file"
                raise self._server.error(problem) from None
            raise TransientError(_describe(error)) from None
        if response.status_code in _TRANSIENT_STATUSES:
            raise _BusyError(response)
        return response


def _is_caused_by(error: BaseException | None, kind: type[BaseException]) -> bool:
    """Whether the error is of this kind, or arose from one. requests and urllib3 each wrap the socket's error."""
    while error is not None:
        if isinstance(error, kind):
            return True
        error = error.__context__
    return False


def _describe(error: requests.RequestException) -> str:
    if _is_caused_by(error, TimeoutError):
        return f"it did not answer within {TIMEOUT_SECONDS} s"
    if _is_caused_by(error, ConnectionRefusedError):
        return "cannot be reached: connection refused"
    return f"cannot be reached: {error}"
