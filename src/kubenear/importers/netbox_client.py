"""Reading lists from NetBox with pynetbox, whole or not at all."""

from typing import Any

import pynetbox
import requests
from requests.adapters import HTTPAdapter

from kubenear.importers import remote
from kubenear.importers.remote import Server, TransientError, origin_of
from kubenear.model.diagnostic import InputError

_PAGE_SIZE = 1000


class _BusyError(TransientError):
    def __init__(self, response: requests.Response) -> None:
        super().__init__(f"it answered {response.status_code}", response.headers.get("Retry-After"))
        self.response = response


class _SameOriginAdapter(HTTPAdapter):
    """Sends every request, also one for a redirect or a `next` link, and refuses any to another origin."""

    def __init__(self, server: Server) -> None:
        super().__init__()
        self._server = server

    def send(self, request: requests.PreparedRequest, *_: Any, **options: Any) -> requests.Response:
        if origin_of(request.url or "") != self._server.origin:
            raise self._server.other_origin_error(request.url or "")
        options["timeout"] = remote.TIMEOUT_SECONDS
        if self._server.ca_file:
            options["verify"] = self._server.ca_file
        try:
            return remote.with_retries(lambda: self._send_once(request, options))
        except _BusyError as error:
            return error.response  # pynetbox reports it as it does any other refusal.

    def _send_once(self, request: requests.PreparedRequest, options: dict[str, Any]) -> requests.Response:
        try:
            response = super().send(request, **options)
            _ = response.content  # Read here, so that a body that is cut short is tried again too.
        except requests.exceptions.SSLError:
            raise
        except requests.RequestException as error:
            raise TransientError(_cause(error)) from None
        if response.status_code in remote.TRANSIENT_STATUSES:
            raise _BusyError(response)
        return response


class NetBox:
    def __init__(self, server: Server, token: str) -> None:
        token = token.strip().removeprefix("Token ").removeprefix("Bearer ")
        if not (token.isascii() and token.isprintable()):
            raise InputError("the token must be one line of ASCII")
        server.secrets += [token, token.rpartition(".")[2]]
        self._server = server
        self._api = pynetbox.api(server.url, token=token)
        session = self._api.http_session
        for scheme in ("http://", "https://"):
            session.mount(scheme, _SameOriginAdapter(server))
        # Otherwise a line in ~/.netrc would replace the token.
        session.auth = lambda request: request

    def rows(self, name: str, **filters: object) -> list[dict[str, Any]]:
        """Every object of one of the DCIM lists. Raises SourceError rather than give only some."""
        rows: dict[object, dict[str, Any]] = {}
        try:
            records = getattr(self._api.dcim, name).filter(limit=_PAGE_SIZE, ordering="id", **filters)
            # The plain objects: a pynetbox record would ask the server for each field that it lacks.
            for row in records.response:
                if rows.setdefault(row["id"], row) is not row:
                    raise self._server.error(f"its {name} changed while they were read; try again")
            total = records.request.count
        except pynetbox.RequestError as error:
            raise self._server.error(_refusal(name, error.req)) from None
        except (pynetbox.ContentError, LookupError, TypeError, AttributeError, ValueError):
            raise self._server.error(f"its reply is not NetBox's list of {name}") from None
        except TransientError as error:
            raise self._server.error(str(error)) from None
        except requests.RequestException as error:
            raise self._server.error(_cause(error)) from None
        if len(rows) != total:
            raise self._server.error(f"it counts {total} {name}, but gave {len(rows)}; try again")
        return list(rows.values())


def _refusal(name: str, response: requests.Response) -> str:
    try:
        reply = response.json()
        words = f": {reply.get('detail') or reply}"
    except (ValueError, AttributeError):
        words = ""
    advice = ""
    if response.status_code in (401, 403):
        advice = f"; the token must be valid and may need the right to view {name}"
    return f"it answered {response.status_code} for {name}{words.rstrip('.')}{advice}"


def _cause(error: requests.RequestException) -> str:
    if isinstance(error, requests.Timeout) or "timed out" in str(error):
        return f"it did not answer within {remote.TIMEOUT_SECONDS} s"
    if "Connection refused" in str(error):
        return "cannot be reached: connection refused"
    return f"cannot be reached: {error}"
