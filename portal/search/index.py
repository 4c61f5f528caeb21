"""Writes documents, with the terms that the full-text index covers."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from django.db import transaction
from django.db.models import QuerySet

from kernels import operators
from portal.search import language
from portal.search.models import Document, Word

_CODE_TAGS = 16
_BATCH = 500
_UPDATED = ["version", "date", "title", "url", "operators", "text", "words"]
_UPDATED += ["title_terms", "summary_terms", "text_terms", "tags"]


@dataclass(frozen=True)
class Entry:
    document: Document
    summary: str = ""
    """The part of the text that says most about the document. It counts for more in ranking."""
    facets: Mapping[str, str] = field(default_factory=dict)
    """The value of each filter that should let the document through."""
    sketch: Sequence[int] = ()
    """The hashes of the kernel's code, from its fingerprint."""


def tag(name: str, value: str) -> str:
    """Return the term for a filter's value. It is a hash, since a value may be long or have punctuation."""
    return f"{name}0{hashlib.sha256(language.canonical(value).encode()).hexdigest()[:16]}"


def code_tags(sketch: Sequence[int]) -> list[str]:
    return [tag("code", str(each)) for each in sketch[:_CODE_TAGS]]


def put(entries: Sequence[Entry]) -> None:
    """Add the entries' documents, or replace those of the same kind and key."""
    documents = list(map(_with_terms, entries))
    Document.objects.bulk_create(
        documents, update_conflicts=True, unique_fields=["kind", "key"], update_fields=_UPDATED
    )
    words = sorted({word for document in documents for word in document.words.split() if word.isalpha()})
    # After the commit, or two writers who bring the same new words could wait for each other.
    transaction.on_commit(lambda: Word.objects.bulk_create(map(Word, words), ignore_conflicts=True), robust=True)


def remove(documents: QuerySet[Document]) -> None:
    """Delete documents and the words that only they had, so that no typo is corrected to one of those."""
    words = {word for line in documents.values_list("words", flat=True) for word in line.split()}
    documents.delete()
    # After the commit, since it may read every document, and on SQLite all other writers would wait for that.
    transaction.on_commit(lambda: _forget_unused(words), robust=True)


def _forget_unused(words: set[str]) -> None:
    if not words:
        return
    for line in Document.objects.values_list("words", flat=True).iterator():
        words.difference_update(line.split())
    unused = sorted(words)
    for start in range(0, len(unused), _BATCH):
        Word.objects.filter(pk__in=unused[start : start + _BATCH]).delete()


def _with_terms(entry: Entry) -> Document:
    document = entry.document
    document.version = document.version or language.VERSION
    document.text = document.text.replace("\0", " ")
    title, text = language.words(document.title), language.words(document.text)
    document.words = f" {' '.join(title)} | {' '.join(text)} "

    own = [language.canonical(name)[: language.MAX_WORD] for name in document.operators]
    families = [family for operator in own for family in language.families_of(operator)]
    if document.kind == Document.Kind.COMMENT:  # Its title and operator are its review's, and say little about it.
        document.text_terms = _terms([*title, *text], [*own, *families])
    else:
        document.title_terms = _terms(title, own)
        document.summary_terms = _terms(language.words(entry.summary), families)
        document.text_terms = _terms(text)
    filed_under = dict.fromkeys(each for name in document.operators for each in operators.belongs_to(name))
    facets = [*entry.facets.items(), *(("operator", name) for name in filed_under)]
    document.tags = " ".join([*(tag(name, value) for name, value in facets if value), *code_tags(entry.sketch)])
    return document


def _terms(words: Sequence[str], more: Iterable[str] = ()) -> str:
    return " ".join([*(span.term for span in language.spans(words)), *more])
