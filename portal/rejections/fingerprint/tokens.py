"""Defines the tokens that every language is reduced to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Name:
    """A name that the author chose, and could change without changing the kernel."""

    text: str
    scope: str = ""
    """The namespace in which units share the name, or an empty string if it is local to one unit."""


Unit = list[str | Name]
"""A unit is the tokens of a function, or of other code whose place among the files makes no difference."""

LINKED = "linked"
"""C and PTX symbols have this scope, and so do the references to them from Python."""
