"""Recognises known hardware in free text, such as H100 in "8x NVIDIA H100 80GB HBM3"."""

import re
from functools import lru_cache

from knowledge import catalog
from knowledge.vocabulary import Vocabulary, inverted, reached_from

_PIECE = re.compile(r"[a-z]+|[0-9]+")


def families() -> dict[str, list[str]]:
    """Return each architecture with its GPUs."""
    known = catalog.vocabulary().hardware
    inner = inverted(known.items())
    return {name: reached_from(name, known) for name in known if name not in inner}


def named_in(text: str) -> list[str]:
    """Return the hardware that the text names. An architecture beside one of its GPUs is left out."""
    found = [name for name, pattern in _patterns(catalog.vocabulary()) if pattern.search(text.lower())]
    wider = {each for name in found for each in _wider(name)}
    return [name for name in found if name not in wider]


def key_of(text: str) -> str:
    """Return what all the spellings of the hardware have in common: its name if it is known."""
    return next(iter(named_in(text)), None) or re.sub(r"[\W_]|nvidia|geforce|amd|instinct", "", text.casefold())


def filed_under(text: str) -> list[str]:
    """Return the keys of the filters that find it: a GPU and its architecture, or an architecture and its GPUs."""
    known = catalog.vocabulary().hardware
    found = [each for name in named_in(text) for each in (name, *_wider(name), *reached_from(name, known))]
    return list(dict.fromkeys(found or [key_of(text)]))


def _wider(name: str) -> list[str]:
    return reached_from(name, inverted(catalog.vocabulary().hardware.items()))


@lru_cache(maxsize=1)
def _patterns(vocabulary: Vocabulary) -> list[tuple[str, re.Pattern[str]]]:
    names = dict.fromkeys(each for name, gpus in vocabulary.hardware.items() for each in (*gpus, name))
    return [(name, _pattern([name, *vocabulary.spellings.get(name, ())])) for name in names]


def _pattern(spellings: list[str]) -> re.Pattern[str]:
    """Match a spelling as a word, though a count or a form factor may touch it: 8xH100, H100x4, H100SXM."""
    either = "|".join(r"[\W_]?".join(_PIECE.findall(each.lower()) or [re.escape(each)]) for each in spellings)
    return re.compile(rf"(?:(?<![a-z0-9])|(?<=[0-9]x))(?:{either})(?=x[0-9]|sxm|pcie|nvl|ti\b|d\b|[^a-z0-9]|$)")
