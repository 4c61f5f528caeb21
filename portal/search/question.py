"""Parses what somebody typed into terms and phrases."""

import re
from dataclasses import dataclass

from kernels import operators
from portal.rejections.threads import thread_of
from portal.search import language, typos

MAX_CHARACTERS = 1000
_MAX_PHRASES = 5
_ABBREVIATION = re.compile(r"\b[A-Z]{2,6}s?\b")
_FACTOR = re.compile("[0-9]{1,2}x")
"""Rare as "3x" is, it says nothing of the subject."""
_LINK = re.compile(r"https?://[A-Za-z0-9.-]+/[^\s\"]*")
_KERNEL_NAME = re.compile(r"[\w:]+")


@dataclass(frozen=True)
class Question:
    terms: list[str]
    near: dict[str, list[list[str]]]
    """The sets of terms that nearly answer a term: a wider subject, such as cuBLAS for nvjet, or its words apart."""
    phrases: list[list[str]]
    corrections: dict[str, str]
    asks_for_attempts: bool

    @property
    def all_terms(self) -> list[str]:
        return list(
            dict.fromkeys([*self.terms, *(each for ways in self.near.values() for way in ways for each in way)])
        )


def parse(text: str, *, as_typed: bool = False) -> Question:
    """Parse a query, in which quotes make a phrase. No other character, and no word, is an operator."""
    text = re.sub("[“”„]", '"', text[:MAX_CHARACTERS])
    text = _LINK.sub(lambda link: thread_of(link[0]), text)
    phrases = [each for each in map(language.words, re.findall('"([^"]*)"', text)) if each][:_MAX_PHRASES]
    words = language.words(text)
    kept = {*(word for phrase in phrases for word in phrase), *map(language.fold, _ABBREVIATION.findall(text))}
    corrections = {} if as_typed else typos.corrections(words, kept)
    words = [corrections.get(word, word) for word in words]
    spelt = {span.term: words[span.start : span.end] for span in language.longest_spans(words)}
    terms = list(dict.fromkeys([*spelt, *_operators_of_kernels(text)]))
    terms = [term for term in terms if not _FACTOR.fullmatch(term)] or terms
    near = {term: _near(term, spelt.get(term, [])) for term in terms}
    return Question(terms, near, phrases, corrections, not language.ATTEMPT_WORDS.isdisjoint(words))


def _near(term: str, words: list[str]) -> list[list[str]]:
    return list(filter(None, [*([subject] for subject in _wider(term)), _apart(term, words)]))


def _wider(term: str) -> list[str]:
    """Return the subjects that the term is a kind of. That of a name with a number, such as "bs32", is the name."""
    lexicon = language.lexicon()
    if term in lexicon.names:
        return lexicon.wider.get(term, [])
    return [name] if (name := lexicon.terms.get(term.rstrip("0123456789"))) else []


def _apart(term: str, words: list[str]) -> list[str]:
    """Return the terms of a description's single words, as in "illegal memory access". A name's words say nothing."""
    is_name = "".join(words) == term or language.lexicon().names.get(term) in operators.names()
    if len(words) < 2 or is_name or not all(map(str.isalpha, words)):
        return []
    return [span.term for word in words for span in language.spans([word])]


def _operators_of_kernels(text: str) -> list[str]:
    """Recognise the operators of kernels' names from a profile, such as `_fwd_grouped_kernel_stage1`."""
    patterns = sorted(
        (pattern.order, name, pattern.regex)
        for name in operators.names()
        if (pattern := operators.spec(name).kernel_names)
    )
    kernels = (name.lower() for name in _KERNEL_NAME.findall(text) if re.search("_|::|[a-z][A-Z]", name))
    unknown = (kernel for kernel in kernels if language.joined(kernel) not in language.lexicon().terms)
    found = (next((name for _, name, regex in patterns if re.search(regex, kernel)), "") for kernel in unknown)
    return [language.canonical(name) for name in found if name]
