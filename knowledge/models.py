"""Files a model's name, however it is spelt, such as Qwen3-8B for "Qwen/Qwen3-8B-Instruct" and "qwen3 8b"."""

import re
from itertools import accumulate

from knowledge import catalog

_PIECE = re.compile(r"[^\W\d_]+|\d+(?:\.\d+)?")
_SAME_SHAPES = re.compile(r"\bmeta[-_ ](?=llama)|[-_ ](instruct|it|chat|base|hf)(?![a-z0-9])", re.IGNORECASE)
"""Parts of a name that make no difference to a kernel."""


def families() -> list[str]:
    return sorted(catalog.vocabulary().models, key=str.lower)


def family_of(text: str) -> str:
    """Return the model's family, or an empty string if it is of no known one."""
    known = catalog.vocabulary().models
    return next((name for name, pattern in known.items() if pattern.search(name_of(text).lower())), "")


def name_of(text: str) -> str:
    """Return the name without its publisher and its kind of tuning."""
    return _SAME_SHAPES.sub("", text.strip().rstrip("/").rpartition("/")[2]).strip() or text.strip()


def key_of(text: str) -> str:
    """Return what all the spellings of a name have in common."""
    return _keys(text)[-1]


def filed_under(text: str) -> list[str]:
    """Return the keys of the filters that find this model: its family, and each start of its name.

    So "Llama 3.1" finds Llama-3.1-8B, and "Qwen3-8B" finds Qwen3-8B-AWQ.
    """
    return list(dict.fromkeys([*_keys(text), key_of(family_of(text) or text)]))


def _keys(text: str) -> list[str]:
    pieces = [f"{each}-" if each[0].isdigit() else each for each in _PIECE.findall(name_of(text).casefold())]
    return list(accumulate(pieces)) or [text]
