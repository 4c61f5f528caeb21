"""Chooses a short reading list, in the order of the work."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.urls import reverse

from kernels import operators
from knowledge import catalog
from knowledge.catalog import Article
from portal.operators.focus import Focus

LONGEST = 6
_ESSENTIAL, _USEFUL, _OPTIONAL = range(3)


@dataclass(frozen=True)
class Reading:
    article: Article
    why: str

    @property
    def url(self) -> str:
        return reverse("article", args=[self.article.slug])

    @property
    def markdown_url(self) -> str:
        return reverse("markdown", args=[self.article.slug])


def reading_list(focus: Focus) -> list[Reading]:
    articles = catalog.articles()
    needs: dict[str, tuple[int, str]] = {}
    for need, slug, why in _candidates(focus):
        if slug in articles and (need == _ESSENTIAL or not focus.is_excluded_by(articles[slug])):
            needs.setdefault(slug, (need, why))
    kept = sorted(needs, key=lambda slug: needs[slug][0])[:LONGEST]
    return [Reading(articles[slug], why) for slug, (_, why) in needs.items() if slug in kept]


def _candidates(focus: Focus) -> Iterator[tuple[int, str, str]]:
    """Yield each candidate article's priority, its slug, and the reason to read it."""
    operator, model, hardware = focus.operator, catalog.MODELS.get(focus.model), catalog.HARDWARE.get(focus.hardware)
    if not operator:
        yield _USEFUL, "kernel-problem", "Find out whether a kernel is what holds the step back."
        yield _OPTIONAL, "profiling", "Choose the operator from a profile of the target."
    yield _ESSENTIAL, "ceiling", f"Work out the most that a faster {operator or 'kernel'} can gain, before any code."
    yield from _about("operator", "operators", operator, f"What bounds {operator}, and how it goes silently wrong.")
    yield from _about("model", "models", focus.model, f"The shapes of {model}, and the switches that break a kernel.")
    yield from _about("hardware", "hardware", focus.hardware, f"The limits that {hardware} sets on the design.")
    for article in catalog.articles().values():
        if article.is_local and focus.is_named_by(article):
            yield _USEFUL, article.slug, f"Read it {article.when}."
    if operator and (fused := operators.spec(operator).fuses):
        yield _USEFUL, "fusion", f"{operator} takes in {', '.join(fused)}: check that the fusion pays."
    yield _OPTIONAL, "writing", "Choose the language and the shape of the kernel."
    yield _ESSENTIAL, "verification", "What each check will try, so that you can try it first."
    if model:
        yield _USEFUL, "substituting", f"What has to hold once the kernel runs in {model}."
    yield _USEFUL, "measuring", "Time it the way that it is served: the timer can change the ranking."


def _about(kind: str, field: str, key: str, why: str) -> Iterator[tuple[int, str, str]]:
    """Yield the articles about one subject. The built-in one that names the fewest others comes first."""
    own = [each for each in catalog.articles().values() if each.kind == kind and key in getattr(each, field)]
    for index, article in enumerate(sorted(own, key=lambda each: (each.is_local, len(getattr(each, field))))):
        yield (_USEFUL, article.slug, f"Read it {article.when}.") if index else (_ESSENTIAL, article.slug, why)
