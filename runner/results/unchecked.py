"""Tells a run in which nothing failed because nothing was checked from one in which the kernel was right."""

from collections.abc import Mapping

from runner.results.evidence import Outcome, Status
from runner.results.ladder import Rung

FIRST_COMPARISON = "parity"
_COMPARING = (FIRST_COMPARISON, "boundaries", "numerics", "determinism")


def why_unchecked(by_rung: Mapping[Rung, Outcome]) -> str:
    """Say why a run that reached `parity` compared no value. Return "" if it did, or if it failed or was invalid."""
    statuses = {rung: record.status for rung, record in by_rung.items()}
    if FIRST_COMPARISON not in by_rung or {Status.FAIL, Status.INVALID} & set(statuses.values()):
        return ""
    if any(by_rung[rung].compared or statuses[rung] is Status.PASS for rung in _COMPARING if rung in by_rung):
        return ""
    cause = next((record.summary for record in by_rung.values() if record.status is Status.SKIPPED), "")
    left = "; ".join(each for each in by_rung[FIRST_COMPARISON].unjudged if cause not in each)
    return f"No value was compared with the reference. {cause.rstrip('.')}." + f" Left out: {left}." * bool(left)
