"""Temporary replacement of an attribute, for hooking into libraries that offer no hook."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Set an attribute of a module, class or instance for the length of a `with` block.

    Raises AttributeError if there is no such attribute, so that a hook cannot silently miss a name that has changed.
    """
    getattr(owner, name)
    is_inherited, original = name not in vars(owner), vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if is_inherited:
            delattr(owner, name)
        else:
            setattr(owner, name, original)
