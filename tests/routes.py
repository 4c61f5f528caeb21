"""Every route of the URLconf."""

from dataclasses import dataclass
from typing import Any

from django.urls import URLResolver, get_resolver


@dataclass(frozen=True)
class Route:
    pattern: str
    name: str | None
    view: Any


def every(resolver=None, prefix="/"):
    for each in (resolver or get_resolver()).url_patterns:
        pattern = f"{prefix}{each.pattern}"
        if isinstance(each, URLResolver):
            yield from every(each, pattern)
        else:
            yield Route(pattern, each.name, each.callback)
