"""Tells whether two links lead to the same thread."""

import re
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

_GITHUB = re.compile(r"(?:/repos)?/([^/]+/[^/]+)/(?:pulls?|issues|discussions)/0*(\d+)(?:[/.].*)?")
"""A repository numbers these three in one series, and redirects from one to another."""
_GITHUB_HOSTS = ("github.com", "api.github.com", "redirect.github.com")
_MOVED = {"ggerganov/llama.cpp": "ggml-org/llama.cpp", "openai/triton": "triton-lang/triton"}
_TRACKING = re.compile(r"utm_.*|ref|fbclid|gclid")


def thread_of(link: str) -> str:
    """Reduce a valid link to what names its thread, without the scheme, the tab, the comment or the tracking."""
    parts = urlsplit(link.strip())
    host = (parts.hostname or "").removeprefix("www.").removesuffix(".")
    path = re.sub("/+", "/", unquote(parts.path)).rstrip("/")
    if host in _GITHUB_HOSTS:
        found = _GITHUB.fullmatch(path.lower())
        return f"{_MOVED.get(found[1], found[1])}#{found[2]}" if found else f"{host}{path.lower()}"
    query = urlencode(sorted(pair for pair in parse_qsl(parts.query, True) if not _TRACKING.fullmatch(pair[0])))
    return f"{host}{path}?{query}".removesuffix("?")
