"""Checks the catalog, including the links that the portal's pages make into it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from django.core import checks

from knowledge import catalog, check
from portal.reviews.checklists.template import article_links
from runner.ladder.rungs import RUNG_SPECS

RUNG_ARTICLES = {rung: spec.article for rung, spec in RUNG_SPECS.items() if spec.article}
"""Maps each rung to the article that explains it, in a section that is headed with the rung's name."""


def problems(folders: Sequence[Path]) -> list[str]:
    try:
        found = catalog.load(*folders)
    except catalog.CatalogError as error:
        return list(error.args)
    inbound = {f"{slug}#{rung}": "the link from a failed rung" for rung, slug in RUNG_ARTICLES.items()}
    inbound |= dict.fromkeys(article_links(found.articles), "the reviewers' checklist")
    return check.problems(found, folders[-1], inbound)


def warnings(**kwargs: Any) -> list[checks.Warning]:
    """Report problems as warnings, so that an upgrade that renames a section stops no portal that links to it."""
    return [checks.Warning(problem, obj="HEADROOM_KNOWLEDGE") for problem in problems(catalog.folders())]
