"""`headroom search` searches a portal's data from its own machine."""

import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from portal.site.startup import portal_data
from runner.cli.tree import echo

if TYPE_CHECKING:
    from portal.rejections.models import Rejection

_SHOWN = 20


def _source(rejection: "Rejection | None") -> dict[str, str]:
    return {"link": rejection.link, "attribution": rejection.attribution} if rejection and rejection.is_shipped else {}


@click.command()
@click.argument("text", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print a list, best first.")
@click.option("--as-typed", is_flag=True, help="Correct no typo.")
def search(text: Sequence[str], as_json: bool, as_typed: bool) -> None:
    """Search rejections, reviews, comments and articles. No portal has to be running.

    TEXT is words, a question, or a "quoted phrase".
    """
    with portal_data():
        from portal.core import links
        from portal.search import queries
        from portal.search.models import Document

        results = queries.search(" ".join(text), as_typed=as_typed)
        for typed, meant in results.question.corrections.items():
            print(f'Read "{typed}" as "{meant}". --as-typed undoes that.', file=sys.stderr)
        hits = results[:_SHOWN]
        if as_json:
            described = [
                {
                    "kind": "article" if found.kind == Document.Kind.ARTICLE else "review",
                    "title": found.title,
                    "url": links.absolute(found.url),
                    "operators": found.operators,
                }
                | _source(found.rejection)
                for found in (hit.document for hit in hits)
            ]
            print(json.dumps(described))
            return
        for hit in hits:
            found, passage = hit.document, "".join(part.text for part in hit.snippet)
            source = _source(found.rejection)
            reported = "\n  {link} ({attribution})".format(**source) if source else ""
            echo(f"{found.title} ({found.kind})\n  {links.absolute(found.url)}{reported}\n  {passage}\n")
        if not hits:
            print("Nothing matches. Try fewer words, or an operator's name.", file=sys.stderr)
