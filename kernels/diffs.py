"""Parses a unified diff for showing and comparing. Applying one to a tree is left to git."""

import re
from dataclasses import dataclass, field
from typing import Literal

SUFFIXES = (".diff", ".patch")

Kind = Literal["same", "added", "removed"]

_HUNK = re.compile(r"@@ -\d{1,9}(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@")
_NAMING = re.compile(r'(?:diff --git .* "?b/|(?:---|\+\+\+) (?!/dev/null)"?(?:[^/]*/)?)(.+?)"?(?:\t.*)?')
_KINDS: dict[str, Kind] = {"+": "added", "-": "removed"}


@dataclass(frozen=True)
class Line:
    number: int
    """The line's number in the diff."""
    kind: Kind
    text: str


@dataclass
class Change:
    """A change holds a diff's lines for one file. Without a path, it is the message above the diff."""

    path: str = ""
    lines: list[Line] = field(default_factory=list)


def is_diff(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def changes(diff: str) -> list[Change]:
    """Split a diff by file. Every line goes into some change, so that nothing is hidden from a reviewer."""
    found, old, new, has_hunks = [Change()], 0, 0, False
    for number, text in enumerate(diff.removesuffix("\n").split("\n"), 1):
        kind: Kind = "same"
        if (old > 0 or new > 0) and text[:1] in " +-\\":
            kind = _KINDS.get(text[:1], "same")
            if not text.startswith("\\"):
                old, new = old - (kind != "added"), new - (kind != "removed")
        elif hunk := _HUNK.match(text):
            old, new, has_hunks = int(hunk[1] or 1), int(hunk[2] or 1), True
        else:
            old = new = 0
            if text.startswith("diff --git ") or (text.startswith("--- ") and (has_hunks or not found[-1].path)):
                found.append(Change())
                has_hunks = False
            if len(text) < 2000 and (named := _NAMING.fullmatch(text)):
                found[-1].path = named[1]
        found[-1].lines.append(Line(number, kind, text))
    return [change for change in found if change.lines]
