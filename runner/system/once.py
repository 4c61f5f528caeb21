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
        if cached not in results:
            results[cached] = method(self)
        return results[cached]

    return cached


def forget_results(owner: object, *methods: object) -> None:
    """Drop the results that an object keeps of these methods, or of all, so that their memory can be freed."""
    results = vars(owner).get("_once", {})
    for method in methods or list(results):
        results.pop(method, None)
