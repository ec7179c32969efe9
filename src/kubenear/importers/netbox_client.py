"""Reading lists from NetBox with pynetbox, whole or not at all."""

from typing import Any

import pynetbox
import requests

from kubenear.importers.netbox import NotShownError
from kubenear.importers.remote import Server
from kubenear.importers.session import session_for
from kubenear.model.diagnostic import InputError

_PAGE_SIZE = 1000


class NetBox:
    def __init__(self, server: Server, token: str) -> None:
        token = token.strip().removeprefix("Token ").removeprefix("Bearer ")
        if not (token.isascii() and token.isprintable()):
            raise InputError("the token must be one line of ASCII")
        server.secrets += [token, token.rpartition(".")[2]]
        self._server = server
        self._api = pynetbox.api(server.url, token=token)
        self._api.http_session = session_for(server)

    def rows(self, application: str, name: str, **filters: object) -> list[dict[str, Any]]:
        """Every object of one list. Raises SourceError rather than give only some.

        Pages are asked for by offset. Behind a proxy, the `next` links may have another scheme, host or port.
        """
        endpoint = getattr(getattr(self._api, application), name)
        noun = name.replace("_", " ")
        rows, total = self._page(endpoint, noun, 0, filters)
        while len(rows) < total:
            more, total_now = self._page(endpoint, noun, len(rows), filters)
            if total_now != total or not rows.keys().isdisjoint(more):
                raise self._server.error(f"its {noun} changed while they were read; try again")
            if not more:
                break
            rows |= more
        if len(rows) != total:
            raise self._server.error(f"it counts {total} {noun}, but gave {len(rows)}; try again")
        return list(rows.values())

    def _page(
        self, endpoint: Any, noun: str, offset: int, filters: dict[str, object]
    ) -> tuple[dict[object, dict[str, Any]], int]:
        """One page's objects by their ids, and how many the list has in all."""
        try:
            records = endpoint.filter(limit=_PAGE_SIZE, offset=offset, ordering="id", **filters)
            # The plain objects: a pynetbox record would ask the server for each field that it lacks.
            return {row["id"]: row for row in records.response}, int(records.request.count)
        except pynetbox.RequestError as error:
            refusal = self._server.error(_refusal(noun, error.req))
            if offset == 0 and error.req.status_code in (403, 404):
                raise NotShownError(*refusal.args) from None
            raise refusal from None
        except (pynetbox.ContentError, LookupError, TypeError, AttributeError, ValueError, OverflowError):
            raise self._server.error(f"its reply is not NetBox's list of {noun}") from None
        except requests.RequestException as error:
            raise self._server.error(f"cannot be reached: {error}") from None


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
