"""A runner's side of the portal's HTTP API."""

import logging
import math
import ssl
import time
from functools import cache

import httpx
from pydantic import BaseModel

from runner.results.breakdown import Survey
from runner.results.evidence import Evidence
from runner.worker.protocol import Assignment, Heartbeat, Offer, Release, Welcome

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 900
_LEAVING_SECONDS = 3


class LeaseLost(BaseException):
    """The attempt is no longer this runner's. Like an interrupt, it passes through the rung that is running."""


class Portal:
    def __init__(self, url: str, token: str) -> None:
        self._http = httpx.Client(
            base_url=f"{url.rstrip('/')}/api/runner/",
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            verify=_authorities(),
            trust_env=False,  # A proxy for the internet cannot reach a portal on this machine or network.
        )

    def register(self, offer: Offer) -> Welcome:
        return Welcome.model_validate_json(self._post("register", offer, math.inf).content)

    def claim(self, offer: Offer) -> Assignment | None:
        response = self._post("claim", offer, math.inf)
        return Assignment.model_validate_json(response.content) if response.content else None

    def heartbeat(self, attempt: int, doing: str) -> None:
        self._post(f"attempts/{attempt}/heartbeat", Heartbeat(doing=doing[:200]))

    def report(self, attempt: int, result: Evidence | Survey) -> bool:
        """Whether the portal wants the next rung too."""
        response = self._post(f"attempts/{attempt}/{'survey' if isinstance(result, Survey) else 'evidence'}", result)
        return response.status_code != httpx.codes.RESET_CONTENT

    def release(self, ticket: str, *, is_leaving: bool = False) -> None:
        patience = _LEAVING_SECONDS if is_leaving else _PATIENCE_SECONDS
        self._post("release", Release(ticket=ticket, is_leaving=is_leaving), patience)

    def _post(self, path: str, message: BaseModel, patience: float = _PATIENCE_SECONDS) -> httpx.Response:
        """Keeps trying, so that a restart of the portal or its database loses nothing. Any message can be repeated."""
        deadline, has_warned = time.monotonic() + patience, False
        while True:
            try:
                response = self._http.post(path, content=message.model_dump_json(), timeout=min(30, patience))
                if response.status_code == httpx.codes.CONFLICT:
                    raise LeaseLost(response.text)
                return response.raise_for_status()
            except httpx.HTTPError as error:
                if is_final(error) or time.monotonic() > deadline:
                    raise
                if not has_warned:
                    logger.warning("The portal cannot be reached, and is being tried again: %s", describe(error))
                has_warned = True
            time.sleep(1)


@cache
def _authorities() -> ssl.SSLContext:
    """The system's too, and SSL_CERT_FILE: a team's portal may have a certificate from the team's own authority."""
    context = httpx.create_ssl_context(trust_env=False)
    context.load_default_certs()
    return context


def is_final(error: httpx.HTTPError) -> bool:
    """Whether trying again would get the same answer."""
    if isinstance(error, httpx.HTTPStatusError):
        return not error.response.is_server_error and error.response.status_code != httpx.codes.TOO_MANY_REQUESTS
    return isinstance(error, httpx.UnsupportedProtocol)


def describe(error: httpx.HTTPError) -> str:
    if not isinstance(error, httpx.HTTPStatusError):
        return str(error) or type(error).__name__
    response = error.response
    is_ours = response.headers.get("Content-Type") == "application/json"
    return f"{response.status_code} {response.text[:500] if is_ours else response.reason_phrase}"
