"""Running one range query on Prometheus, or on a server with its API, whole or not at all."""

import base64
import json
import math
from typing import Any, NamedTuple

import requests

from kubenear.importers.measurements import Series
from kubenear.importers.remote import Server
from kubenear.importers.session import session_for
from kubenear.model.diagnostic import InputError

_STEPS = 30
"""How many parts the window is divided into. The query is evaluated at the ends of each."""


class Credentials(NamedTuple):
    """A bearer token, or a user and a password, or neither. `tenant` is for servers that have several."""

    token: str | None = None
    user: str | None = None
    password: str | None = None
    tenant: str | None = None


class Prometheus:
    def __init__(self, server: Server, credentials: Credentials) -> None:
        self._server = server
        self._session = session_for(server)
        if credentials.token:
            token = credentials.token.strip().removeprefix("Bearer ")
            server.secrets.append(token)
            self._set_header("Authorization", f"Bearer {token}", "the token")
        elif credentials.user and credentials.password:
            encoded = base64.b64encode(f"{credentials.user}:{credentials.password}".encode()).decode()
            server.secrets += [credentials.password, encoded]
            self._set_header("Authorization", f"Basic {encoded}", "the password")
        if credentials.tenant:
            self._set_header("X-Scope-OrgID", credentials.tenant.strip(), "--tenant")

    def _set_header(self, name: str, value: str, what: str) -> None:
        if not (value.isascii() and value.isprintable()):
            raise InputError(f"{what} must be one line of ASCII")
        self._session.headers[name] = value

    def series(self, query: str, end: float, window_seconds: int) -> list[Series]:
        """The query's series over the window that ends at `end`, in seconds since 1970. Raises SourceError."""
        step = math.ceil(window_seconds / _STEPS)
        last = math.ceil(end)
        form = {
            "query": query,
            "start": last - window_seconds // step * step,
            "end": last,
            "step": step,
            "partial_response": "false",  # Thanos otherwise answers from whichever stores are up.
        }
        try:
            response = self._session.post(f"{self._server.url}/api/v1/query_range", form, allow_redirects=False)
        except requests.RequestException as error:
            raise self._server.error(f"cannot be reached: {error}") from None
        if response.is_redirect:
            raise self._server.other_origin_error(response.headers["Location"])
        try:
            return self._series_in(self._whole_reply(response))
        except (LookupError, TypeError, ValueError, AttributeError):
            raise self._server.error("its reply is not that of Prometheus to a range query") from None

    def _whole_reply(self, response: requests.Response) -> dict[str, Any]:
        reply = _json_object(response.content)
        if response.status_code != 200 or reply.get("status") == "error":
            raise self._server.error(_refusal(response.status_code, reply))
        # Some releases list advice on the query among the warnings. Any other says that series were left out.
        warnings = [each for each in reply.get("warnings") or () if not each.startswith("PromQL info")]
        if warnings or reply.get("isPartial"):
            raise self._server.error(f"its answer is not whole: {'; '.join(warnings) or 'a storage node is down'}")
        return reply

    def _series_in(self, reply: dict[str, Any]) -> list[Series]:
        found = []
        for each in reply["data"]["result"]:
            if "histograms" in each:
                raise self._server.error("the query gives histograms; take a number with histogram_quantile(0.5, ...)")
            labels = {str(key): str(value) for key, value in each["metric"].items()}
            found.append(Series(labels, [float(value) for _, value in each["values"]]))
        return found


def _json_object(data: bytes) -> dict[str, Any]:
    """An empty one if the data is anything else."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _refusal(status: int, reply: dict[str, Any]) -> str:
    words = f": {reply['error']}" if reply.get("error") else ""
    advice = ""
    if status in (401, 403):
        advice = "; check PROMETHEUS_TOKEN, or --username and PROMETHEUS_PASSWORD, and --tenant"
    elif status == 404:
        advice = "; the address is what comes before /api/v1"
    return f"it answered {status}{words}{advice}"
