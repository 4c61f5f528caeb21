"""Derives from a run's evidence the range in which its kernel may serve."""

from collections.abc import Collection
from functools import reduce
from operator import or_

from kernels.heads import Checks
from runner.results.evidence import Evidence, Status


def checks_of(records: Collection[Evidence]) -> Checks:
    """Return how far the rungs that passed reached, and the version of their checks."""
    ranges = [record.checked for record in records if record.checked and record.status is Status.PASS]
    version = max((record.ladder.version for record in records), default=1)
    return Checks(version=version, range=reduce(or_, ranges) if ranges else None)
