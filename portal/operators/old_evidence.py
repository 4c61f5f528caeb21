"""Upgrades evidence that was stored before `timed_calls` existed, so that its plots are still drawn.

This is done on reading, because evidence is never rewritten, and bundles bring in old records at any time.
"""

import re
from collections import defaultdict
from statistics import median

from kernels.spec import Spec
from runner.results.evidence import Evidence, TimedCall

_SAMPLE_KEY = re.compile(r"seconds a call, (?P<side>[^,]+), (?P<label>.+, (?P<sizes>\d+(?: × \d+)*))")


def timed_calls(record: Evidence, spec: Spec) -> list[TimedCall]:
    """Rebuild the field from the keys of the samples and from the table of times, where such a record has it."""
    medians: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for key, samples in record.samples.items():
        if (found := _SAMPLE_KEY.fullmatch(key)) and samples:
            medians[found["label"], found["sizes"]][found["side"]] = median(samples)
    rows = [dict(zip(table.columns, row, strict=False)) for table in record.tables for row in table.rows]
    cache = {row.get("Shape"): row["Cache"] for row in rows if row.get("Cache") in ("cold", "warm")}
    return [
        TimedCall(
            label=label,
            dims=dict(zip(spec.dims, map(int, dims), strict=True)),
            seconds=seconds,
            cache=cache.get(label, ""),
        )
        for (label, sizes), seconds in medians.items()
        if len(dims := sizes.split(" × ")) == len(spec.dims)
    ]
