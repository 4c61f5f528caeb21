"""What somebody typed, understood."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models.functions import Length
from rapidfuzz import process
from rapidfuzz.distance import OSA

from portal.search import frequencies, language
from portal.search.models import Word

MAX_CHARACTERS = 1000
_MAX_PHRASES = 5
_SHORTEST_TYPO, _ROOM_FOR_TWO = 4, 8
_MAX_CORRECTIONS = 8


@dataclass(frozen=True)
class Question:
    terms: list[str]
    hints: list[str]
    """Terms that were not typed, and bear on those that were."""
    phrases: list[list[str]]
    corrections: dict[str, str]
    asks_for_attempts: bool


def parse(text: str, *, literally: bool = False) -> Question:
    """Quotes make a phrase. No other character, and no word, is an operator."""
    text = re.sub("[“”„]", '"', text[:MAX_CHARACTERS])
    phrases = [each for each in map(language.words, re.findall('"([^"]*)"', text)) if each][:_MAX_PHRASES]
    words = language.words(text)
    corrections = {} if literally else _corrections(words, {word for phrase in phrases for word in phrase})
    words = [corrections.get(word, word) for word in words]
    terms = list(dict.fromkeys(span.term for span in language.reading(words)))
    hints = [each for each in dict.fromkeys(language.hints(set(terms))) if each not in terms]
    return Question(terms, hints, phrases, corrections, not language.ATTEMPTS.isdisjoint(words))


def _corrections(words: Sequence[str], quoted: set[str]) -> dict[str, str]:
    """For words that neither the vocabulary nor any document has."""
    doubtful = {
        words[span.start]: span.term
        for span in language.reading(words)
        if span.end == span.start + 1 and span.term not in language.KNOWN
        if len(words[span.start]) >= _SHORTEST_TYPO and words[span.start] not in quoted
    }
    if not doubtful:
        return {}
    found = frequencies.of(doubtful.values())
    unknown = [word for word, term in doubtful.items() if term not in found][:_MAX_CORRECTIONS]
    if not unknown:
        return {}
    written = Word.objects.alias(length=Length("text")).filter(length__gte=min(map(len, unknown)) - 2)
    candidates = sorted(written.values_list("text", flat=True))
    return {word: meant for word in unknown if (meant := _nearest(word, candidates))}


def _nearest(word: str, written: Sequence[str]) -> str | None:
    """The field's own words come first. Failing a typo, the word may hold a name, or be the start of one."""
    candidates = [*language.OWN_WORDS, *written]
    if word.isalpha():
        limit = 2 if len(word) >= _ROOM_FOR_TWO else 1
        for meant, _, _ in process.extract(word, candidates, scorer=OSA.distance, score_cutoff=limit, limit=None):
            if meant[0] == word[0] or len(word) > _SHORTEST_TYPO + 1 or sorted(meant) == sorted(word):
                return meant
    held = (each for each in language.SPELLINGS if len(each) > _SHORTEST_TYPO + 1 and each in word)
    begun = (each for each in candidates if each.startswith(word))
    return max(held, key=len, default=None) or next(begun, None)
