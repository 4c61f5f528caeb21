"""Makes the terms by which filters match, the same for every spelling of a value."""

import hashlib
from collections.abc import Callable, Sequence

from kernels import operators
from knowledge import hardware, models
from portal.search import language

_CODE_TAGS = 16
_KEYS: dict[str, Callable[[str], str]] = {"hardware": hardware.key_of, "model": models.key_of}
_FILED_UNDER: dict[str, Callable[[str], Sequence[str]]] = {
    "operator": lambda name: list(map(language.canonical, operators.belongs_to(name))),
    "hardware": hardware.filed_under,
    "model": models.filed_under,
}


def key_of(name: str, value: str) -> str:
    """Return what all the spellings of a filter's value have in common."""
    return _KEYS.get(name, language.canonical)(value)


def of_filter(name: str, value: str) -> str:
    """Return the term that a document needs to pass the filter."""
    return _tag(name, key_of(name, value))


def of_document(name: str, value: str) -> list[str]:
    """Return the terms of all the filters that should let a document with this value through."""
    return [_tag(name, key) for key in _FILED_UNDER[name](value)] if name in _FILED_UNDER else [of_filter(name, value)]


def of_code(sketch: Sequence[int]) -> list[str]:
    return [_tag("code", str(each)) for each in sketch[:_CODE_TAGS]]


def _tag(name: str, key: str) -> str:
    """Hash the key, since it may be long or have punctuation, at which the databases split."""
    return f"{name}0{hashlib.sha256(key.encode()).hexdigest()[:16]}"
