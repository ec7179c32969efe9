"""Reading classes of objects from a Cisco APIC."""

import http.client
import json
import time
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import urljoin

from kubenear.importers import remote
from kubenear.importers.remote import Server

_PAGE_SIZE = 1000


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object) -> None:
        return None


class _PassingError(Exception):
    def __init__(self, cause: str, retry_after: str | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class _ExpiredError(Exception):
    pass


class Apic:
    def __init__(self, server: Server, user: str, password: str) -> None:
        self._server, self._login = server, {"aaaUser": {"attributes": {"name": user, "pwd": password}}}
        self._opener = urllib.request.build_opener(_NoRedirects, urllib.request.HTTPSHandler(context=server.tls))
        self._token, self._refresh_at = "", 0.0
        server.secrets += [password, json.dumps(password)[1:-1]]

    def rows(self, name: str) -> list[dict[str, Any]]:
        """Every object of a class, or an error."""
        rows: list[dict[str, Any]] = []
        total, page = None, 0
        while total is None or len(rows) < total:
            query = f"page={page}&page-size={_PAGE_SIZE}&order-by={name}.dn"
            reply = self._read(f"/api/class/{name}.json?{query}", len(rows))
            if total not in (None, total := int(reply["totalCount"])):
                raise self._server.error(f"{name} changed while it was read; try again")
            rows, page = rows + reply["imdata"], page + 1
        if len({json.dumps(row, sort_keys=True) for row in rows}) != total:
            raise self._server.error(f"it counts {total} {name}, but its pages hold others; try again")
        return rows

    def _read(self, path: str, so_far: int) -> dict[str, Any]:
        cause = ""
        for pause in (*remote.RETRY_PAUSES, None):
            try:
                reply = self._signed(path)
                if not str(reply.get("totalCount")).isdecimal():
                    raise self._server.error("its reply has no totalCount")
                if reply["imdata"] or int(reply["totalCount"]) <= so_far:
                    return reply
                raise _PassingError(f"it counts {reply['totalCount']} objects, but gave {so_far}; it may be busy")
            except _PassingError as error:
                cause = str(error)
                time.sleep(0 if pause is None else remote.pause_for(error.retry_after, pause))
        raise self._server.error(cause)

    def _signed(self, path: str) -> dict[str, Any]:
        """A token is renewed halfway through its life. If one is refused all the same, a new one gets one try."""
        try:
            if self._token and time.monotonic() >= self._refresh_at:
                self._keep(self._call("/api/aaaRefresh.json"))
            if self._token:
                return self._call(path)
        except _ExpiredError:
            self._token = ""
        try:
            self._keep(self._call("/api/aaaLogin.json", self._login))
            return self._call(path)
        except _ExpiredError as error:
            raise self._server.error(f"{'access' if self._token else 'the login'} was refused: {error}") from None

    def _keep(self, reply: dict[str, Any]) -> None:
        try:
            attributes = reply["imdata"][0]["aaaLogin"]["attributes"]
            self._token, seconds = str(attributes["token"]), float(attributes.get("refreshTimeoutSeconds", 300))
        except (LookupError, TypeError, ValueError):
            raise self._server.error("its reply to the login holds no token") from None
        self._server.secrets.append(self._token)
        self._refresh_at = time.monotonic() + seconds / 2

    def _call(self, path: str, body: object = None) -> dict[str, Any]:
        headers = {"Content-Type": "application/json"} | (
            {"Cookie": f"APIC-cookie={self._token}"} if self._token else {}
        )
        try:
            request = urllib.request.Request(
                self._server.url + path, json.dumps(body).encode() if body else None, headers
            )
            try:
                response = self._opener.open(request, timeout=remote.TIMEOUT_SECONDS)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                status, data = response.status, response.read()
        except (OSError, http.client.HTTPException, ValueError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise self._server.error(str(error)) from None
            raise _PassingError(f"cannot be reached: {getattr(error, 'reason', error)}") from None
        if 300 <= status < 400:
            raise self._server.elsewhere(urljoin(self._server.url, response.headers.get("Location", "")))
        reply, text = _decoded(data)
        if status in (401, 403):
            raise _ExpiredError(text or status)
        if status in remote.PASSING_STATUSES:
            raise _PassingError(f"it answered {status}: {text}", response.headers.get("Retry-After"))
        if status != 200 or reply is None or text:
            raise self._server.error(f"it answered {status}: {text or 'that is not the reply of an APIC'}")
        return reply


def _decoded(data: bytes) -> tuple[dict[str, Any] | None, str]:
    """The reply if it is one, and the error that it tells of."""
    try:
        reply = json.loads(data)
        first = (reply["imdata"] + [{}])[0]
        return reply, str(first["error"]["attributes"].get("text") or "an error") if "error" in first else ""
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None, ""
