"""Picks the passage that shows why a document was found.

The databases' own functions cannot, since they index terms and not the text that people read.
"""

from collections.abc import Container
from typing import NamedTuple

from portal.search import language

_WINDOW, _LEAD = 36, 8


class Part(NamedTuple):
    """A stretch of a snippet, as plain text."""

    text: str
    is_match: bool


def snippet(text: str, terms: Container[str], phrases: list[list[str]]) -> list[Part]:
    """Return the window of words that has the most different terms, around a quoted phrase if there is one."""
    text = " ".join(text.split())
    places = list(language.WORD.finditer(text))
    words = [language.fold(place[0]) for place in places]
    exact = [
        language.Span(" ", start, start + len(phrase))
        for phrase in phrases
        for start in range(len(words))
        if words[start : start + len(phrase)] == phrase
    ]
    found = sorted(
        [*exact, *(span for span in language.spans(words) if span.term in terms)], key=lambda span: span.start
    )

    def variety(first: int) -> int:
        return len({span.term for span in found if first <= span.start < first + _WINDOW})

    first = max((max(0, span.start - _LEAD) for span in (exact or found)[:100]), key=variety, default=0)
    last = min(first + _WINDOW, len(words))
    parts, at = [Part("… " if first else "", False)], places[first].start() if first else 0
    for span in found:
        start, end = places[span.start].start(), places[span.end - 1].end()
        if start >= at and span.start < last:
            parts += [Part(text[at:start], False), Part(text[start:end], True)]
            at = end
    parts.append(Part(f"{text[at : places[last - 1].end()]} …" if last < len(words) else text[at:], False))
    return [part for part in parts if part.text]
