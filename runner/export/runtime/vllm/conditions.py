"""Checks the conditions under which the seats outside the compiled graph stay empty."""

import dataclasses
from collections.abc import Callable, Collection, Mapping

from ..dispatch import Kernel, Seats

UNKNOWN = "this release of vLLM has code there that the package does not know"


def first_reason(reasons: Mapping[str, object]) -> str:
    """Return the first reason that holds, or an empty string."""
    return next((reason for reason, holds in reasons.items() if holds), "")


def is_vllm_class(thing: object, *names: str) -> bool:
    """Return whether the object's class is one of these in vLLM. A subclass does not count, as it could do anything."""
    return type(thing).__name__ in names and type(thing).__module__.startswith("vllm.")


def has_only_fields(record: type, fields: Collection[str]) -> bool:
    """Return whether a dataclass has only known fields. One that a later release adds may change what is computed."""
    return all(field.name in fields for field in dataclasses.fields(record))


def unchecked_padding(kernel: Kernel) -> str:
    is_unchecked = kernel.is_padded and not kernel.checked_for_vllm
    return "it was judged on a target of another engine, without vLLM's padding and cache" * is_unchecked


def seat_each(seats: Seats, places: Mapping[str, Callable[[], str]]) -> dict[str, str]:
    """Try each operator's function, which seats it and returns nothing, or changes nothing and returns why."""
    report = {}
    for operator in filter(seats.has, places):
        if reason := unchecked_padding(seats.kernels[operator][0]):
            report[operator] = reason
            continue
        try:
            report[operator] = places[operator]()
        except (AttributeError, ImportError) as error:
            report[operator] = f"{UNKNOWN} ({error})"
    return report
