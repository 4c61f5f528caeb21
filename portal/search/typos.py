"""Corrects the typos in a query. A word of English, of the field or of any document is never taken for one."""

from collections.abc import Container, Sequence
from functools import cache
from itertools import pairwise

from django.db.models.functions import Length
from rapidfuzz import process
from rapidfuzz.distance import OSA
from spellchecker import SpellChecker

from portal.search import fulltext, language
from portal.search.models import Word

_SHORTEST_TYPO, _SHORTEST_WITH_TWO_TYPOS = 4, 8
_MAX_CORRECTIONS = 8


def corrections(words: Sequence[str], kept: Container[str]) -> dict[str, str]:
    """Map each typo to the word that was probably meant. The words in `kept` are meant as they are."""
    return _of_unknown_words(words, kept) | _swaps_in_names(words, kept)


def _of_unknown_words(words: Sequence[str], kept: Container[str]) -> dict[str, str]:
    suspects = {
        word: span.term
        for span in language.longest_spans(words)
        if span.end == span.start + 1 and span.term not in language.lexicon().names
        if len(word := words[span.start]) >= _SHORTEST_TYPO and word not in kept
    }
    found = fulltext.backend().document_counts(list(suspects.values())) if suspects else {}
    unknown = [word for word, term in suspects.items() if term not in found and not _is_a_word(word)][:_MAX_CORRECTIONS]
    if not unknown:
        return {}
    written = Word.objects.alias(length=Length("text")).filter(length__gte=min(map(len, unknown)) - 2)
    candidates = [*language.lexicon().words, *sorted(written.values_list("text", flat=True))]
    return {word: meant for word in unknown if (meant := _nearest(word, candidates))}


def _swaps_in_names(words: Sequence[str], kept: Container[str]) -> dict[str, str]:
    """Undo a swap of two characters where that completes a name. Alone, "lmp" or "con1vd" would say too little."""
    known = language.lexicon().terms
    return {
        word: meant
        for before, word in pairwise(words)
        if word not in kept and before + word not in known and not word.isdigit()
        for meant in (word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(len(word) - 1))
        if before + meant in known and not _is_a_word(word)
    }


def _nearest(word: str, candidates: Sequence[str]) -> str | None:
    """Find the nearest word, the first of equals. Failing that, find a name in `word`, or complete it."""
    if word.isalpha():
        limit = 2 if len(word) >= _SHORTEST_WITH_TWO_TYPOS else 1
        for meant, _, _ in process.extract(word, candidates, scorer=OSA.distance, score_cutoff=limit, limit=None):
            if _is_a_slip(word, meant):
                return meant
    contained = (each for each in language.lexicon().terms if len(each) > _SHORTEST_TYPO + 1 and each in word)
    completions = (each for each in candidates if each.startswith(word) and word.isalpha())
    return max(contained, key=len, default=None) or next(completions, None)


def _is_a_slip(word: str, meant: str) -> bool:
    """Tell a slip from a name that only resembles a word, as "relu" does "rely" and "segfault" does "default"."""
    if sorted(meant) == sorted(word):
        return True
    if len(word) == _SHORTEST_TYPO and (len(meant) < len(word) or meant not in language.lexicon().words):
        return False
    return meant[0] == word[0] or (len(word) > _SHORTEST_TYPO + 1 and OSA.distance(word, meant) == 1)


def _is_a_word(word: str) -> bool:
    """Look in the field's vocabulary, and in the dictionary. That is American, so try its spelling too."""
    american = word.replace("is", "iz").replace("our", "or")
    return word in language.lexicon().words or word in _dictionary() or american in _dictionary()


@cache
def _dictionary() -> SpellChecker:
    return SpellChecker(language="en")
