"""Time the review page, the lists and search with 100,000 synthetic reviews, against the same with 1,000.

    python -m benchmarks.scale FOLDER [postgres://user@host:port]

The two portals are kept in FOLDER for the next run. On PostgreSQL they use the databases headroom_1000 and
headroom_100000, which it creates. It exits with 1 if a page takes over twice as long, or more queries.
"""

import os
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing import get_context
from operator import truediv
from pathlib import Path
from typing import NamedTuple, Self

import psycopg

from benchmarks import search

SIZES = (1000, 100_000)
_ROUNDS = 15
_MAX_RATIO = 2


class Figure(NamedTuple):
    """Holds the medians over the rounds for the small portal, the large one, and their ratio."""

    small: float
    large: float
    ratio: float
    """The ratio is taken within each round, since a machine's speed can change from one round to the next."""

    @classmethod
    def of(cls, rounds: list[list[search.Visit]], field: str) -> Self:
        small, large = ([getattr(visit, field) for visit in visits] for visits in zip(*rounds, strict=True))
        return cls(*map(statistics.median_low, (small, large, map(truediv, large, small))))


def _start(folder: Path, server: str, size: int) -> None:
    os.environ["HEADROOM_HOME"] = str(folder / f"{'postgres' if server else 'sqlite'}-{size}")
    os.environ["HEADROOM_DATABASE_URL"] = server and f"{server}/headroom_{size}"
    if server:
        with (
            psycopg.connect(f"{server}/postgres", autocommit=True) as admin,
            suppress(psycopg.errors.DuplicateDatabase),
        ):
            admin.execute(f"CREATE DATABASE headroom_{size}")
    search.prepare(size)


def main(folder: Path, server: str = "") -> bool:
    holds = True
    with ExitStack() as stack:
        portals = [
            stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"), _start, (folder, server, size)))
            for size in SIZES
        ]
        print(f"{'ms, and ratio':>19} {'ms of CPU':>19} {'queries':>8}")
        for page in search.PAGES:
            # Interleaved, so that whatever else the machine does slows both alike.
            rounds = [[each.submit(search.visit, page).result() for each in portals] for _ in range(_ROUNDS)]
            seconds, cpu_seconds, queries = (Figure.of(rounds, field) for field in search.Visit._fields)
            for each in (seconds, cpu_seconds):
                print(f"{each.small * 1000:6.0f} {each.large * 1000:6.0f} {each.ratio:5.2f}", end=" ")
            print(f"{queries.small:4} {queries.large:3}  {page}", flush=True)
            holds &= seconds.ratio <= _MAX_RATIO and queries.large <= queries.small
    return holds


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 3:
        sys.exit(__doc__)
    sys.exit(not main(Path(sys.argv[1]).resolve(), *(each.rstrip("/") for each in sys.argv[2:])))
