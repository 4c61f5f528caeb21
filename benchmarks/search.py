"""Times the pages of a portal with many made-up reviews, and measures how well its search finds a rejection.

    HEADROOM_HOME=/tmp/large python -m benchmarks.search [REVIEWS]

It fills the home's database, or the one that HEADROOM_DATABASE_URL names, if that has no reviews.
"""

import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import django

if TYPE_CHECKING:
    from django.test import Client

PAGES = (
    "/reviews/1/",
    "/",
    "/?page=2",
    "/?state=open",
    "/?state=draft",
    "/rejections/",
    "/rejections/?hardware=h100",
    "/rejections/?operator=rope&cause=slower",
    "/search/",
    "/api/v1/reviews",
    "/api/v1/rejections",
    "/search/?q=rmsnorm",
    "/search/?q=rmsnrom",
    "/search/?q=paged+attention&hardware=hopper&since=2020-01-01",
    "/search/?q=my+kernel+is+3x+faster+but+the+server+is+not",
    "/search/?q=garbage+output+only+with+long+prompts",
    '/search/?q="running+sum"',
    "/rejections/?q=did+anyone+try+beating+cublas",
)
_QUESTIONS = 100


def prepare(count: int) -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.site.settings"
    django.setup()
    from django.core.management import call_command
    from django.db import connection

    from portal.reviews.models import Review

    call_command("migrate", verbosity=0)
    if not Review.objects.exists():
        fill(count)
        started = time.perf_counter()
        call_command("migrate", verbosity=0)
        print(f"Indexed {count:,} reviews in {time.perf_counter() - started:.0f} s")
        if connection.vendor == "postgresql":  # As its autovacuum soon would.
            connection.cursor().execute("VACUUM ANALYZE")


def fill(count: int) -> None:
    from benchmarks import synthetic_reviews

    synthetic_reviews.fill(count)


class Visit(NamedTuple):
    seconds: float
    cpu_seconds: float
    """This includes the database's time, if it is on this machine. Other work on the machine hardly changes it."""
    queries: int


def visit(page: str) -> Visit:
    """Request the page as somebody who is signed in, and measure it."""
    from django.db import connection

    client, queries = _client(), []

    def count(execute: Callable[..., object], sql: str, *rest: object) -> object:
        queries.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(count):
        used, started = _cpu_seconds(), time.perf_counter()
        assert client.get(page).status_code == 200
        return Visit(time.perf_counter() - started, _cpu_seconds() - used, len(queries))


def _cpu_seconds() -> float:
    from django.db import connection

    if connection.vendor == "sqlite" or not connection.connection.info.host.startswith(("/", "127.", "localhost")):
        return time.process_time()
    nanoseconds = Path(f"/proc/{connection.connection.info.backend_pid}/schedstat").read_text().split()[0]
    return time.process_time() + int(nanoseconds) / 1e9


def recall() -> float:
    """Ask for a few words of a rejection's conclusion, and return how often one of the first three hits has them all.

    It need not be that rejection, since the made-up ones repeat each other's passages.
    """
    from portal.rejections.models import Rejection
    from portal.search import language
    from portal.search.queries import Filters, search

    draw, found = random.Random(0), []
    for conclusion in draw.sample(
        list(Rejection.objects.order_by("pk").values_list("conclusion", flat=True)), _QUESTIONS
    ):
        question = " ".join(draw.sample(conclusion.replace('"', "").split(), draw.randint(4, 8)))
        hits, words = search(question, Filters(kind="rejection"))[:3], set(language.words(question))
        found.append(any(words.issubset(hit.document.words.split()) for hit in hits))
    return statistics.mean(found)


@cache
def _client() -> "Client":
    from django.contrib.auth.models import User
    from django.test import Client

    client = Client(headers={"host": "localhost"})
    client.force_login(User.objects.get(username="person-0"))
    return client


def main(count: int) -> None:
    if "HEADROOM_HOME" not in os.environ:
        sys.exit(__doc__)
    prepare(count)
    for page in (*PAGES, "/insights/"):
        print(f"{statistics.median(visit(page).seconds for _ in range(3)) * 1000:6.0f} ms  {page}")
    print(f"Of {_QUESTIONS} questions, {recall():.0%} get a rejection with all their words in the first three.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
