"""Reading classes of objects from a Cisco APIC."""

import json
import time
from typing import Any
from urllib.parse import urljoin

import requests

from kubenear.importers.remote import Server
from kubenear.importers.session import TransientError, session_for, with_retries

_PAGE_SIZE = 1000


class _UnauthorizedError(Exception):
    """The server answered 401 or 403."""


class Apic:
    def __init__(self, server: Server, user: str, password: str) -> None:
        self._server = server
        self._login = {"aaaUser": {"attributes": {"name": user, "pwd": password}}}
        self._session = session_for(server)
        self._token = ""
        self._refresh_at = 0.0
        server.secrets += [password, json.dumps(password)[1:-1]]

    def rows(self, name: str) -> list[dict[str, Any]]:
        """Every object of a class. Raises SourceError rather than give only some."""
        rows, total = self._page(name, 0, 0)
        number = 1
        while len(rows) < total:
            more, total_now = self._page(name, number, len(rows))
            if total_now != total:
                raise self._server.error(f"{name} changed while it was read; try again")
            rows += more
            number += 1
        if len({json.dumps(row, sort_keys=True) for row in rows}) != total:
            raise self._server.error(f"it counts {total} {name}, but its pages hold others; try again")
        return rows

    def _page(self, name: str, number: int, so_far: int) -> tuple[list[dict[str, Any]], int]:
        """A page's objects, and how many the class has in all. `so_far` is how many the earlier pages had."""
        path = f"/api/class/{name}.json?page={number}&page-size={_PAGE_SIZE}&order-by={name}.dn"

        def attempt() -> tuple[list[dict[str, Any]], int]:
            reply = self._call_logged_in(path)
            if not str(reply.get("totalCount")).isdecimal():
                raise self._server.error("its reply has no totalCount")
            total = int(reply["totalCount"])
            if not reply["imdata"] and total > so_far:
                raise TransientError(f"it counts {reply['totalCount']} objects, but gave {so_far}; it may be busy")
            return reply["imdata"], total

        try:
            return with_retries(attempt)
        except TransientError as error:
            raise self._server.error(str(error)) from None

    def _call_logged_in(self, path: str) -> dict[str, Any]:
        """A token is renewed halfway through its life. If one is refused all the same, a new one gets one try."""
        try:
            if self._token and time.monotonic() >= self._refresh_at:
                self._keep_token(self._call("/api/aaaRefresh.json"))
            if self._token:
                return self._call(path)
        except _UnauthorizedError:
            self._token = ""
        try:
            self._keep_token(self._call("/api/aaaLogin.json", self._login))
            return self._call(path)
        except _UnauthorizedError as error:
            raise self._server.error(f"{'access' if self._token else 'the login'} was refused: {error}") from None

    def _keep_token(self, reply: dict[str, Any]) -> None:
        try:
            attributes = reply["imdata"][0]["aaaLogin"]["attributes"]
            seconds = float(attributes.get("refreshTimeoutSeconds", 300))
            self._token = str(attributes["token"])
        except (LookupError, TypeError, ValueError):
            raise self._server.error("its reply to the login holds no token") from None
        self._server.secrets.append(self._token)
        self._refresh_at = time.monotonic() + seconds / 2

    def _call(self, path: str, body: object = None) -> dict[str, Any]:
        response = self._send(path, body)
        status = response.status_code
        if 300 <= status < 400:
            raise self._server.other_origin_error(urljoin(self._server.url, response.headers.get("Location", "")))
        reply, error_text = _decoded(response.content)
        if status in (401, 403):
            raise _UnauthorizedError(error_text or status)
        if status != 200 or reply is None or error_text:
            raise self._server.error(f"it answered {status}: {error_text or 'that is not the reply of an APIC'}")
        return reply

    def _send(self, path: str, body: object) -> requests.Response:
        # The token is the only cookie to send. The jar would hold the last one even after it is refused.
        self._session.cookies.clear()
        try:
            return self._session.request(
                "POST" if body else "GET",
                self._server.url + path,
                json=body,
                cookies={"APIC-cookie": self._token} if self._token else None,
                allow_redirects=False,
            )
        except (requests.RequestException, ValueError) as error:
            raise self._server.error(f"cannot be reached: {error}") from None


def _decoded(data: bytes) -> tuple[dict[str, Any] | None, str]:
    """The reply, or None if it is not an APIC's; and the text of the error that it reports, if any."""
    try:
        reply = json.loads(data)
        first = (reply["imdata"] + [{}])[0]
        if "error" in first:
            return reply, str(first["error"]["attributes"].get("text") or "an error")
        return reply, ""
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None, ""
