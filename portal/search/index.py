"""Writes documents, with the terms that the full-text index covers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from django.db import transaction
from django.db.models import QuerySet

from portal.search import language, tags
from portal.search.models import Document, Word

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
    document.version = document.version or language.lexicon().version
    document.text = document.text.replace("\0", " ")
    title, text = language.words(document.title), language.words(document.text)
    document.words = f" {' '.join(title)} | {' '.join(text)} "

    own = [language.canonical(name)[: language.MAX_WORD] for name in document.operators]
    families = [family for operator in document.operators for family in language.families_of(operator)]
    if document.kind == Document.Kind.COMMENT:  # Its title and operator are its review's, and say little about it.
        document.text_terms = _terms([*title, *text], [*own, *families])
    else:
        document.title_terms = _terms(title, own)
        document.summary_terms = _terms(language.words(entry.summary), families)
        document.text_terms = _terms(text)
    facets = [*entry.facets.items(), *(("operator", name) for name in document.operators)]
    filters = dict.fromkeys(tag for name, value in facets if value for tag in tags.of_document(name, value))
    document.tags = " ".join([*filters, *tags.of_code(entry.sketch)])
    return document


def _terms(words: Sequence[str], more: Iterable[str] = ()) -> str:
    """List the terms of the words, and once each the wider subjects that they are kinds of."""
    terms, wider = [span.term for span in language.spans(words)], language.lexicon().wider
    return " ".join([*terms, *dict.fromkeys(subject for term in terms for subject in wider.get(term, ())), *more])
