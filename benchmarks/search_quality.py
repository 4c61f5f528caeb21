"""Measures how often a query of `search_queries.yaml` has a right hit among its first three.

    HEADROOM_HOME=$(mktemp -d) python -m benchmarks.search_quality

It loads the samples and the field's rejections into the home's database, or the one that HEADROOM_DATABASE_URL names.
"""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import django
import yaml

if TYPE_CHECKING:
    from portal.search.models import Document

QUERIES: dict[str, list[dict[str, Any]]] = yaml.safe_load(Path(__file__).with_name("search_queries.yaml").read_text())


def is_right(found: "Document", query: dict[str, Any]) -> bool:
    if found.kind == "article":
        return found.key in query.get("articles", ())
    texts = {"title": found.title, "text": f"{found.title} {found.text}"}
    return any(re.search(query[key], text, re.IGNORECASE | re.DOTALL) for key, text in texts.items() if key in query)


def missed(queries: list[dict[str, Any]]) -> list[str]:
    from portal.search.queries import search

    return [each["q"] for each in queries if not any(is_right(hit.document, each) for hit in search(each["q"])[:3])]


def main() -> None:
    if "HEADROOM_HOME" not in os.environ:
        sys.exit(__doc__)
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.site.settings"
    django.setup()
    from django.core.management import call_command

    from portal.bundles import field, samples

    call_command("migrate", verbosity=0)
    samples.load_once()
    field.load()
    for name, queries in QUERIES.items():
        misses = missed(queries)
        print(f"{name}: {len(queries) - len(misses)} of {len(queries)}. Missed: {'; '.join(misses) or 'none'}")


if __name__ == "__main__":
    main()
