import fcntl
import json
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, call_command

from portal.core import links
from portal.search import queries
from portal.search.models import Document
from runner.system.records import printable

_SHOWN = 20


class Command(BaseCommand):
    help = "Search rejections, reviews, comments and articles. No portal has to be running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("text", nargs="*", metavar="TEXT", help='words, a question, or a "quoted phrase"')
        parser.add_argument("--json", action="store_true", dest="as_json", help="print a list, best first")

    def handle(self, *args: Any, text: list[str], as_json: bool, **options: Any) -> None:
        with (settings.HOME / "search.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Several at once may find the database empty.
            call_command("migrate", verbosity=0)
        hits = queries.search(" ".join(text))[:_SHOWN]
        if as_json:
            self.stdout.write(json.dumps([_described(hit.document) for hit in hits]))
            return
        for hit in hits:
            found, passage = hit.document, "".join(part.text for part in hit.snippet)
            self.stdout.write(
                printable(f"{found.title} ({found.kind})\n  {links.absolute(found.url)}\n  {passage}\n\n")
            )
        if not hits:
            self.stderr.write("Nothing matches. Try fewer words, or an operator's name.")


def _described(found: Document) -> dict[str, Any]:
    kind = "article" if found.kind == Document.Kind.ARTICLE else "review"
    return {"kind": kind, "title": found.title, "url": links.absolute(found.url), "operators": found.operators}
