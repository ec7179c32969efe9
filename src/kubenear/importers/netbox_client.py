"""Reading lists from NetBox with pynetbox, whole or not at all."""

from typing import Any

import pynetbox
import requests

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

    def rows(self, name: str, **filters: object) -> list[dict[str, Any]]:
        """Every object of one of the DCIM lists. Raises SourceError rather than give only some."""
        rows: dict[object, dict[str, Any]] = {}
        try:
            records = getattr(self._api.dcim, name).filter(limit=_PAGE_SIZE, ordering="id", **filters)
            # The plain objects: a pynetbox record would ask the server for each field that it lacks.
            for row in records.response:
                if rows.setdefault(row["id"], row) is not row:
                    raise self._server.error(f"its {name} changed while they were read; try again")
            total = int(records.request.count)
        except pynetbox.RequestError as error:
            raise self._server.error(_refusal(name, error.req)) from None
        except (pynetbox.ContentError, LookupError, TypeError, AttributeError, ValueError, OverflowError):
            raise self._server.error(f"its reply is not NetBox's list of {name}") from None
        except requests.RequestException as error:
            raise self._server.error(f"cannot be reached: {error}") from None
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
