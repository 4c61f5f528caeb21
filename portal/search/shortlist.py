"""Which documents are worth scoring, so that a search costs much the same however many there are.

It is SQL because each part must walk one index and stop early, and the planners turn EXISTS into joins that do not.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from django.db import connection
from django.db.models import BooleanField, Q
from django.db.models.expressions import RawSQL

LOOKUPS = 8000
"""Of a term in a document: what one search may spend on scoring."""
FEWEST, _MOST = 10, 1000
_QUICK_TO_READ = 20_000
"""Postings of one term. Reading one in order costs a small part of looking one up."""
_POSTED = "search_posting.document_id"

Sql = tuple[str, list[object]]


@dataclass(frozen=True)
class Scope:
    """What a document must have, to be found at all."""

    terms: tuple[str, ...] = ()
    phrases: tuple[tuple[str, ...], ...] = ()
    since: date | None = None
    until: date | None = None

    def requiring(self, *terms: str) -> "Scope":
        return replace(self, terms=tuple(dict.fromkeys([*terms, *self.terms])))

    def rarest_first(self, counts: Mapping[str, int]) -> "Scope":
        return replace(self, terms=tuple(sorted(self.terms, key=lambda term: counts.get(term, 0))))

    def split(self) -> tuple[str, "Scope"]:
        return self.terms[0], replace(self, terms=self.terms[1:])

    def on(self, column: str = _POSTED) -> Q:
        """As a condition on a column that holds a document's id."""
        return Q(RawSQL(*self.sql(column), output_field=BooleanField()))

    def sql(self, column: str = _POSTED) -> Sql:
        has = f"(SELECT 1 FROM search_posting p WHERE p.term = %s AND p.document_id = {column} LIMIT 1) IS NOT NULL"
        own = [("d.date >= %s", self.since), ("d.date <= %s", self.until)]
        checks = [(sql, day.isoformat()) for sql, day in own if day]
        checks += [("d.words LIKE %s ESCAPE '!'", _pattern(phrase)) for phrase in self.phrases]
        conditions = [has] * len(self.terms)
        if checks:
            all_hold = " AND ".join(sql for sql, _ in checks)
            conditions.append(f"(SELECT 1 FROM search_document d WHERE d.id = {column} AND {all_hold}) IS NOT NULL")
        return " AND ".join(conditions) or "1 = 1", [*self.terms, *(value for _, value in checks)]


@dataclass(frozen=True)
class Shortlist:
    where: Q
    """On postings."""
    is_whole: bool
    """Whether it is sure to hold every match."""


def shortlist(
    terms: Sequence[str], typed: Sequence[str], counts: Mapping[str, int], scope: Scope, lookups: int = LOOKUPS
) -> Shortlist:
    """Every match, if they are few. Or else those with all that was typed, and those in which a term weighs most."""
    scope, room = scope.rarest_first(counts), min(_MOST, lookups // max(len(terms), 1))
    if sum(counts.get(term, 0) for term in terms) <= min(lookups, _MOST * len(terms)):
        return Shortlist(scope.on(), True)
    if scope.terms and counts.get(scope.terms[0], 0) <= room:
        return Shortlist(_among([_heaviest(*scope.split(), 2 * _MOST)]), True)
    rarest = sorted(terms, key=lambda term: counts.get(term, 0))
    room //= 2 if scope.terms else 1  # Each place on the list then takes several lookups to fill.
    return Shortlist(_among(list(_parts(rarest, typed, counts, scope, room))), False)


def _parts(
    rarest: Sequence[str], typed: Sequence[str], counts: Mapping[str, int], scope: Scope, room: int
) -> Iterator[Sql]:
    wanted = [term for term in rarest if term in typed]
    # Few documents may have both of two words, and then the walk goes through all that have the first.
    sieve = [term for term in wanted[1:2] if counts.get(term, 0) <= _QUICK_TO_READ]
    for number in sorted({len(wanted), min(2, len(wanted))} - {0, 1}):
        rest = scope.requiring(*wanted[1 + len(sieve) : number]).rarest_first(counts)
        yield _heaviest(wanted[0], rest, max(FEWEST, room // 4), sieve)
    for term in rarest:
        share = max(FEWEST, room if term == rarest[-1] else room // 2)
        room -= min(share, counts.get(term, 0))
        yield _heaviest(term, scope, share)
    # Articles are long, so a term seldom weighs most in one, and they are few.
    if not scope.terms:
        yield _heaviest("kind:article", scope, _MOST)


def _heaviest(term: str, scope: Scope, most: int, sieve: Sequence[str] = ()) -> Sql:
    """They must also have the terms of `sieve`, whose postings are read once into a set."""
    condition, values = scope.sql()
    in_set = "(document_id IN (SELECT s.document_id FROM search_posting s WHERE s.term = %s)) IS TRUE AND "
    found = f"SELECT document_id FROM search_posting WHERE term = %s AND {in_set * len(sieve)}{condition}"
    part = f"SELECT * FROM ({found} ORDER BY weight DESC, document_id DESC LIMIT {most:d}) part"
    return part, [term, *sieve, *values]


def _among(parts: Sequence[Sql]) -> Q:
    sql, values = " UNION ".join(sql for sql, _ in parts), [value for _, values in parts for value in values]
    if connection.vendor == "postgresql":  # It would turn IN into a join that reads every posting of the terms.
        return Q(RawSQL(f"{_POSTED} = ANY(ARRAY({sql}))", values, output_field=BooleanField()))
    return Q(document__in=RawSQL(sql, values))


def _pattern(phrase: Sequence[str]) -> str:
    text = " ".join(phrase).replace("!", "!!").replace("%", "!%").replace("_", "!_")
    return f"% {text} %"
