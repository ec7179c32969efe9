"""A stand-in on loopback for an OIDC issuer that accepts each refresh token once."""

import base64
import json
from urllib.parse import parse_qsl, unquote_plus

CLIENT_SECRET = "s3cret+/ &"
_JSON = {"Content-Type": "application/json"}


def unsigned_jwt(claims):
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


EXPIRED = unsigned_jwt({"exp": 1, "name": "??????"})
"""Its payload has characters that only URL-safe base64 has."""


class Issuer:
    """Pass `answer` to `serving`. `client_in` is where the client must name itself: "header" or "form"."""

    def __init__(self, id_token, secret=CLIENT_SECRET, client_in="header", rotates=True):
        self.id_token, self._secret, self._client_in, self._rotates = id_token, secret, client_in, rotates
        self.token_endpoint = None
        self.refresh_token = "s3cret-0"
        self.grants = 0
        self.before_granting = lambda: None

    def answer(self, request):
        if request.path == "/.well-known/openid-configuration":
            return 200, {"token_endpoint": self.token_endpoint or f"{request.base}/token"}, _JSON
        form = dict(parse_qsl(request.body.decode()))
        if self._client(request, form) != ["kubectl", self._secret]:
            return 401, {"error": "invalid_client"}, _JSON
        if (form.get("grant_type"), form.get("refresh_token")) != ("refresh_token", self.refresh_token):
            return 400, {"error": "invalid_grant", "error_description": f"bad {form.get('refresh_token')}"}, _JSON
        self.grants += 1
        tokens = {"access_token": "s3cret", "token_type": "Bearer"}
        if self.id_token:
            tokens["id_token"] = self.id_token
        if self._rotates:
            self.refresh_token = tokens["refresh_token"] = f"s3cret-{self.grants}"
        self.before_granting()
        return 200, tokens, _JSON

    def _client(self, request, form):
        if self._client_in == "form":
            return [form.get("client_id"), form.get("client_secret", "")]
        login = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        return [unquote_plus(part) for part in login.split(":")]
