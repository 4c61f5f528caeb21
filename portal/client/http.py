"""Finds a portal, and calls its API."""

from typing import Any
from urllib.parse import urlsplit

import httpx

from portal.core import local
from runner.system.home import home


class Refused(Exception):
    """The request is at fault, or the settings are."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class Unavailable(Exception):
    """The portal or the network is at fault."""


class ApiClient:
    def __init__(self, url: str, token: str) -> None:
        """Connect to a portal. The URL and token default to those of the local one, whose token goes to no other."""
        local_portal = local.running()
        if local_portal and url.rstrip("/").replace("//localhost:", "//127.0.0.1:") in ("", local_portal.url):
            url, token = local_portal.url, token or local_portal.token
        if not url:
            raise Refused(f"No portal is running on {home()}. Start one with `up`, or set HEADROOM_URL.")
        if not url.startswith(("http://", "https://")):
            raise Refused(f"{url} is not a portal's address, which starts with http:// or https://.")
        self.url = url.rstrip("/")
        if not (token and token.isascii() and token.isprintable()):
            raise Refused(f"Set HEADROOM_TOKEN to a token from {self.url}/settings/tokens/.")
        try:
            self._http = httpx.Client(
                base_url=f"{self.url}/api/v1/",
                headers={"Authorization": f"Bearer {token}"},
                timeout=30,
                # A proxy for the internet cannot reach a portal on this network, and would read the token.
                trust_env=urlsplit(url).scheme == "https",
            )
        except (httpx.InvalidURL, ValueError) as error:
            raise Refused(f"{url} is not a portal's address: {error}.") from None

    def get(self, path: str) -> Any:
        return self._call("GET", path, None)

    def post(self, path: str, body: object) -> Any:
        return self._call("POST", path, body)

    def put(self, path: str, body: object) -> Any:
        return self._call("PUT", path, body)

    def _call(self, method: str, path: str, body: object) -> Any:
        try:
            response = self._http.request(method, path, json=body)
        except (httpx.HTTPError, UnicodeError) as error:
            raise Unavailable(f"{self.url} cannot be reached: {error}") from None
        if response.is_server_error:
            raise Unavailable(f"{self.url} answered HTTP {response.status_code}.")
        try:
            answer = response.json()
            if response.is_success:
                return answer
            raise Refused(answer["error"], answer["code"])
        except (ValueError, KeyError, TypeError):
            raise Refused(f"{self.url} answered HTTP {response.status_code}, not as a portal. Check it.") from None
