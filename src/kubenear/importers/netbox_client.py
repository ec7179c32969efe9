"""Reading lists from NetBox with pynetbox, whole or not at all."""

import time
from typing import Any

import pynetbox
import requests
from requests.adapters import HTTPAdapter

from kubenear.importers import remote
from kubenear.importers.remote import Server, origin_of
from kubenear.model.diagnostic import InputError

_PAGE_SIZE = 1000


class _Confined(HTTPAdapter):
    """Every request comes through here, be it for a redirect or a `next` link."""

    def __init__(self, server: Server) -> None:
        super().__init__()
        self._server = server

    def send(self, request: requests.PreparedRequest, *_: Any, **options: Any) -> requests.Response:
        if origin_of(request.url or "") != self._server.origin:
            raise self._server.elsewhere(request.url or "")
        options["timeout"] = remote.TIMEOUT_SECONDS
        if self._server.ca_file:
            options["verify"] = self._server.ca_file
        for pause in remote.RETRY_PAUSES:
            try:
                response = self._whole(request, options)
                if response.status_code not in remote.PASSING_STATUSES:
                    return response
                pause = remote.pause_for(response.headers.get("Retry-After"), pause)
            except requests.exceptions.SSLError:
                raise
            except requests.RequestException:
                pass
            time.sleep(pause)
        return self._whole(request, options)

    def _whole(self, request: requests.PreparedRequest, options: dict[str, Any]) -> requests.Response:
        response = super().send(request, **options)
        _ = response.content
        return response


class NetBox:
    def __init__(self, server: Server, token: str) -> None:
        token = token.strip().removeprefix("Token ").removeprefix("Bearer ")
        if not (token.isascii() and token.isprintable()):
            raise InputError("the token must be one line of ASCII")
        server.secrets += [token, token.rpartition(".")[2]]
        self._server, self._api = server, pynetbox.api(server.url, token=token)
        session = self._api.http_session
        for scheme in ("http://", "https://"):
            session.mount(scheme, _Confined(server))
        # Otherwise a line in ~/.netrc would replace the token.
        session.auth = lambda request: request

    def rows(self, name: str, **filters: object) -> list[dict[str, Any]]:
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
    advice = (
        f"; the token must be valid and may need the right to view {name}" if response.status_code in (401, 403) else ""
    )
    return f"it answered {response.status_code} for {name}{words.rstrip('.')}{advice}"


def _cause(error: requests.RequestException) -> str:
    if isinstance(error, requests.Timeout) or "timed out" in str(error):
        return f"it did not answer within {remote.TIMEOUT_SECONDS} s"
    return (
        "cannot be reached: connection refused" if "Connection refused" in str(error) else f"cannot be reached: {error}"
    )
