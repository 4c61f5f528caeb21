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
from knowledge import catalog
from knowledge.vocabulary import Vocabulary, inverted, reached_from

WORD = re.compile(r"[^\W_]+")
MAX_WORD = 40

_EVERYDAY = yaml.safe_load(Path(__file__).with_name("everyday.yaml").read_text(encoding="utf-8"))
STOP_WORDS = frozenset(_EVERYDAY["stop_words"].split())
ATTEMPT_WORDS = frozenset(_EVERYDAY["attempt_words"])
CAUSE_WORDS: dict[str, str] = _EVERYDAY["causes"]
_LONGEST_SPELLING = 6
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


def joined(name: str) -> str:
    return "".join(words(name))


class Lexicon:
    """All the names that search knows: those of the catalog's vocabulary, the operators', and everyday synonyms."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        narrower = [*vocabulary.narrower.items(), *vocabulary.hardware.items()]
        listed = [*vocabulary.names, *(each for name, kinds in narrower for each in (name, *kinds))]
        groups = [
            *([spec.name, spec.title, *spec.aliases] for spec in map(operators.spec, operators.names())),
            *([name, *gpus[:1]] for name, gpus in vocabulary.hardware.items()),
            *([name, *others] for name, others in (*_EVERYDAY["synonyms"].items(), *vocabulary.spellings.items())),
            *([name] for name in listed),
        ]
        self.terms: dict[str, str] = {}
        """Maps each known spelling, with its words run together, to its term."""
        self.names: dict[str, str] = {}
        """Maps each term to the name that people know it by."""
        for name, *others in groups:
            term = self.terms.setdefault(joined(name), joined(name))
            self.names.setdefault(term, name)
            self.terms |= dict.fromkeys(map(joined, others), term)
        parents = inverted(
            (self.terms[joined(name)], [self.terms[joined(each)] for each in kinds]) for name, kinds in narrower
        )
        self.wider = {term: reached_from(term, parents) for term in parents}
        """Maps a term to those that it is a kind of, the nearest first."""
        self.words = dict.fromkeys([*self.terms, *sorted({word for each in groups for word in words(" ".join(each))})])
        self.prefixes = {each[:end].removesuffix("s") for each in self.terms for end in range(len(each) + 1)}
        families = [operators.spec(name).families for name in operators.names()]
        described = repr((5, vocabulary, self.terms, _EVERYDAY, families))
        self.version = hashlib.sha256(described.encode()).hexdigest()[:12]
        """Documents of another version are indexed again. Raise the number when the way of indexing changes."""


_lexicon_of = lru_cache(maxsize=1)(Lexicon)


def lexicon() -> Lexicon:
    return _lexicon_of(catalog.vocabulary())


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    with _stemmer_lock:  # The stemmer holds the word that it is working on, so threads cannot share it.
        return str(_stemmer.stemWord(word))


def spans(sentence: Sequence[str]) -> Iterator[Span]:
    """Yield every term of a sentence, the longest first at each word: "add rms norm" also has "rms norm" and "norm"."""
    terms, prefixes = lexicon().terms, lexicon().prefixes
    for start, word in enumerate(sentence):
        # "A 30% gain" names no A30.
        may_go_on = word != "a" and "".join(sentence[start : start + 2]).removesuffix("s") in prefixes
        for end in range(min(start + (_LONGEST_SPELLING if may_go_on else 1), len(sentence)), start, -1):
            spelt = "".join(sentence[start:end])
            if term := terms.get(spelt) or (spelt[-1] == "s" != sentence[end - 1] and terms.get(spelt[:-1])):
                yield Span(term, start, end)
            elif end == start + 1 and word not in STOP_WORDS:
                yield Span(terms.get(stem(word), stem(word)), start, end)


def longest_spans(sentence: Sequence[str]) -> Iterator[Span]:
    """Yield the longest spans that do not overlap, so that every spelling of a name makes the same query."""
    reached = 0
    for span in spans(sentence):
        if span.start >= reached:
            reached = span.end
            yield span


def canonical(name: str) -> str:
    """Return the term for any spelling of a name, such as an operator's or a dtype's."""
    return lexicon().terms.get(joined(name), joined(name))


def families_of(operator: str) -> list[str]:
    """Return the terms of the families that an operator belongs to, such as "gemm" for `lm_head`."""
    return list(map(canonical, operators.spec(operator).families)) if operator in operators.names() else []
