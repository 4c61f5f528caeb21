"""Turns text into terms: stems, and one term for all the spellings of a name.

This is done here because neither database can be given synonyms without native code or files on its server.
"""

import hashlib
import re
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import snowballstemmer
import yaml

from kernels import operators

WORD = re.compile(r"[^\W_]+")
MAX_WORD = 40

_VOCABULARY = yaml.safe_load(Path(__file__).with_name("vocabulary.yaml").read_text(encoding="utf-8"))
_LONGEST_SPELLING = 5
_stemmer, _stemmer_lock = snowballstemmer.stemmer("english"), threading.Lock()


class Span(NamedTuple):
    """A term, and the range of words that spell it."""

    term: str
    start: int
    end: int


@lru_cache(maxsize=2**16)
def fold(word: str) -> str:
    """Normalise a word's case and form. The result has only letters and digits, which a full-text query relies on."""
    return ("".join(WORD.findall(unicodedata.normalize("NFKC", word).casefold())) or word)[:MAX_WORD]


def words(text: str) -> list[str]:
    return list(map(fold, WORD.findall(text)))


def _joined(name: str) -> str:
    return "".join(words(name))


def _synonyms() -> dict[str, list[str]]:
    synonyms = {name: [name, *others] for name, others in _VOCABULARY["synonyms"].items()}
    for name in operators.names():
        spec = operators.spec(name)
        synonyms[name] = [name, spec.title, *spec.aliases]
    return synonyms


SPELLINGS = {_joined(each): _joined(name) for name, spellings in _synonyms().items() for each in spellings}
"""Maps each known spelling, with its words run together, to its term."""
VOCABULARY_WORDS = [*SPELLINGS, *sorted({word for each in _synonyms().values() for word in words(" ".join(each))})]
STOP_WORDS = frozenset(_VOCABULARY["stop_words"].split())
ATTEMPT_WORDS = frozenset(_VOCABULARY["attempt_words"])
_FAMILIES = {_joined(name): operators.spec(name).families for name in operators.names()}
VERSION = hashlib.sha256(repr((3, SPELLINGS, sorted(STOP_WORDS), _FAMILIES)).encode()).hexdigest()[:12]
"""Documents of another version are indexed again. Raise the number when the way of indexing changes."""
_PREFIXES = {each[:end].removesuffix("s") for each in SPELLINGS for end in range(len(each) + 1)}


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    with _stemmer_lock:  # The stemmer holds the word that it is working on, so threads cannot share it.
        return str(_stemmer.stemWord(word))


def spans(sentence: Sequence[str]) -> Iterator[Span]:
    """Yield every term of a sentence, the longest first at each word: "add rms norm" also has "rms norm" and "norm"."""
    for start, word in enumerate(sentence):
        longest = _LONGEST_SPELLING if "".join(sentence[start : start + 2]).removesuffix("s") in _PREFIXES else 1
        for end in range(min(start + longest, len(sentence)), start, -1):
            joined = "".join(sentence[start:end])
            if term := SPELLINGS.get(joined) or (joined[-1] == "s" != sentence[end - 1] and SPELLINGS.get(joined[:-1])):
                yield Span(term, start, end)
            elif end == start + 1 and word not in STOP_WORDS:
                yield Span(SPELLINGS.get(stem(word), stem(word)), start, end)


def longest_spans(sentence: Sequence[str]) -> Iterator[Span]:
    """Yield the longest spans that do not overlap, so that every spelling of a name makes the same query."""
    reached = 0
    for span in spans(sentence):
        if span.start >= reached:
            reached = span.end
            yield span


def canonical(name: str) -> str:
    """Return the term for any spelling of an operator, a dtype, a model or hardware."""
    return SPELLINGS.get(_joined(name), _joined(name))


def families_of(operator: str) -> list[str]:
    """Return the terms of the families that an operator belongs to, such as "gemm" for "lmhead"."""
    return [next(spans(words(name))).term for name in _FAMILIES.get(operator, ())]
