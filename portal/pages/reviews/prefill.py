"""Fills a claim's form from the query string, as a link in a step breakdown gives it. Impossible values are ignored."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.contrib import messages
from django.http import HttpRequest

from kernels import operators
from kernels.targets import Target
from runner.system.records import printable

KEYS = ("operator", "target", "share", "local_speedup", "evidence")

_RANGES = {"share": (0, 1), "local_speedup": (1, 1e6)}
_USUAL_OPERATOR = "rms_norm"


def prefilled(initial: Mapping[str, Any], query: Mapping[str, Any], targets: Mapping[str, Target]) -> dict[str, Any]:
    """Return a ManifestForm's initial values with the query's added, and a target that calls the operator.

    An operator or a language in `initial` describes code that is already there, so the query does not change it.
    """
    values, target = dict(initial), targets.get(query.get("target", ""))
    name = query.get("operator", "").replace(" ", "+")  # A fusion's + is a space, unless the link escapes it.
    asked = name if operators.is_known(name) else None
    operator = values.setdefault("operator", asked or _operator_of(target))
    if not (target and _calls(target, operator)):
        target = _nearest_caller(operator, target, targets) if asked and "target" not in values else None
    if target and target.name != values.get("target"):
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


def warn_of_another_target(request: HttpRequest, values: Mapping[str, Any], targets: Mapping[str, Target]) -> None:
    """Say so if the form could not be given the link's target, or any that calls its operator."""
    linked, chosen, operator = request.GET.get("target", ""), values.get("target"), values["operator"]
    if chosen is None and not any(_calls(target, operator) for target in targets.values()):
        messages.warning(request, f"No target calls {operator}. Make a target whose model does, then come back.")
    elif linked in targets and not _calls(targets[linked], operator):
        messages.warning(request, f"{linked} never calls {operator}, so {chosen} is chosen. Check the share for it.")


def _calls(target: Target, operator: str) -> bool:
    return bool(operators.spec(operator).served(target))


def _operator_of(target: Target | None) -> str:
    called = (name for name in (_USUAL_OPERATOR, *operators.names()) if target and _calls(target, name))
    return next(called, _USUAL_OPERATOR)


def _nearest_caller(operator: str, wanted: Target | None, targets: Mapping[str, Target]) -> Target | None:
    """Return the first target that calls the operator and takes kernels, on the wanted one's hardware if possible."""
    callers = [target for target in targets.values() if _calls(target, operator) and not target.takes_patches]
    return min(callers, key=lambda target: bool(wanted and target.hardware != wanted.hardware), default=None)
