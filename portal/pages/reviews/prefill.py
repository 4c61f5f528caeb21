"""Fills a claim's form from the query string, as a link in a step breakdown gives it. Impossible values are ignored."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kernels import operators
from kernels.targets import Target
from runner.system.records import printable

KEYS = ("operator", "target", "share", "local_speedup", "evidence")

_RANGES = {"share": (0, 1), "local_speedup": (1, 1e6)}


def prefilled(initial: Mapping[str, Any], query: Mapping[str, Any], targets: Mapping[str, Target]) -> dict[str, Any]:
    """Return a ManifestForm's initial values with the query's added.

    An operator or a language in `initial` describes code that is already there, so the query does not change it.
    """
    values = dict(initial)
    asked = query.get("operator") if query.get("operator") in operators.names() else None
    operator = values.setdefault("operator", asked or "rms_norm")
    if (target := targets.get(query.get("target", ""))) and target.name != values.get("target"):
        values |= {"target": target.name, "hardware": ""}
        values.setdefault("language", "triton" if target.hardware.is_gpu else "c")
    if asked not in (None, operator):
        return values
    for name, (low, high) in _RANGES.items():
        with suppress(ValueError):
            if low < (number := float(query.get(name, ""))) < high:
                values[name] = number
    if evidence := printable(query.get("evidence", "")).strip():
        values["evidence"] = evidence[:4000]
    return values
