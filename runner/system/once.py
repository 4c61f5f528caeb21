"""A cache for methods that do real work, such as starting a process, which a property should not hide."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

Owner = TypeVar("Owner")
Result = TypeVar("Result")


def once(method: Callable[[Owner], Result]) -> Callable[[Owner], Result]:
    """Run a method at its first call on an object, and return the same result afterwards. An error is not kept."""

    @wraps(method)
    def cached(self: Owner) -> Result:
        results: dict[object, Result] = vars(self).setdefault("_once", {})
        if method not in results:
            results[method] = method(self)
        return results[method]

    return cached


def forget_results(owner: object) -> None:
    """Drop the results that an object keeps, so that their memory can be freed."""
    vars(owner).pop("_once", None)
