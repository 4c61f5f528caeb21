"""Turns files, or the difference between two sets of them, into highlighted rows with their comment threads."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from django.utils.safestring import SafeString

from kernels import diffs, source
from kernels.manifest import MANIFEST
from portal.core.formats import highlighted_lines
from portal.reviews import matching
from portal.reviews.matching import CONTEXT, MAX_LINES
from portal.reviews.threads import Anchor, Thread

_MOST_PLAIN_CHARACTERS = 2**20


@dataclass(frozen=True)
class Side:
    key: str
    """The name of this side in an `Anchor`."""
    files: Mapping[str, str]
    entry: str = ""


@dataclass(frozen=True)
class Row:
    kind: Literal["same", "added", "removed"]
    old: int | None
    new: int | None
    html: SafeString
    anchor: Anchor
    threads: list[Thread]


@dataclass(frozen=True)
class File:
    name: str
    old_name: str
    hunks: list[tuple[bool, list[Row]]] = field(default_factory=list)
    """Consecutive rows, each group with a flag that is true if the page folds it away."""
    plain: str | None = None
    """The file's text, in place of rows, if it is too long to compare."""
    is_changed: bool = False
    is_linked: bool = False
    """True if the page only links to it: the kernel merely imports it, or the page is full."""
    is_in_a_patch: bool = False
    """True if this is an engine's file, whose rows are lines of a submitted diff."""

    @property
    def rows(self) -> list[Row]:
        return [row for _, rows in self.hunks for row in rows]

    @property
    def added(self) -> int:
        return sum(row.kind == "added" for row in self.rows)

    @property
    def removed(self) -> int:
        return sum(row.kind == "removed" for row in self.rows)

    @property
    def threads(self) -> list[Thread]:
        return [thread for row in self.rows for thread in row.threads]


def listing(side: Side, threads: Iterable[Thread], first: str = "") -> list[File]:
    return diff(side, side, threads, first)


def diff(old: Side, new: Side, threads: Iterable[Thread], first: str = "") -> list[File]:
    """Compare two sides. Files pair up by name, and the two entry files pair up if neither has a namesake.

    The file named `first` comes first, and so is shown however many others there are.
    """
    by_anchor: dict[Anchor | None, list[Thread]] = {}
    for thread in threads:
        by_anchor.setdefault(thread.anchor, []).append(thread)
    pairs = {name: name for name in (*new.files, *old.files)}
    if old.entry in old.files and old.entry not in new.files and new.entry not in old.files:
        pairs[new.entry] = pairs.pop(old.entry)
    files, lines_left, characters_left = [], MAX_LINES, _MOST_PLAIN_CHARACTERS
    read = {first, *source.to_read(old.files), *source.to_read(new.files), *(each.path for each in by_anchor if each)}

    def order(name: str) -> tuple[object, ...]:
        return name != first, source.is_carried(name, new.files), name == MANIFEST, name != new.entry, name

    for name in sorted(pairs, key=order):
        before, after = old.files.get(pairs[name], ""), new.files.get(name, "")
        is_too_long = (size := max(before.count("\n"), after.count("\n"))) > lines_left
        if name not in read or (is_too_long and name != first and len(after) > characters_left):
            files.append(File(name, pairs[name], is_changed=before != after, is_linked=True))
            continue
        if is_too_long:
            characters_left -= len(after)
            files.append(File(name, pairs[name], plain=after, is_changed=before != after))
            continue
        lines_left -= size
        if diffs.is_diff(name) and before in ("", after):
            files += _patched(new, name, by_anchor)
            continue
        rows = list(_rows(old, pairs[name], new, name, by_anchor))
        files.append(
            File(name, pairs[name], _fold(rows) if before != after else [(False, rows)], None, before != after)
        )
    return files


def _patched(side: Side, name: str, by_anchor: Mapping[Anchor | None, list[Thread]]) -> Iterator[File]:
    """Show a submitted diff as its change to each file. Threads are anchored to the diff's own lines."""
    for change in diffs.changes(side.files[name]):
        text = "".join(f"{line.text[line.kind != 'same' or line.text[:1] == ' ' :]}\n" for line in change.lines)
        rows = [
            Row(line.kind, None, line.number, html, anchor, by_anchor.get(anchor, []))
            for line, html in zip(change.lines, highlighted_lines(text, change.path), strict=True)
            for anchor in [Anchor(side.key, line.number, name)]
        ]
        yield File(change.path or name, change.path or name, [(False, rows)], is_changed=True, is_in_a_patch=True)


def _rows(
    old: Side, old_name: str, new: Side, name: str, by_anchor: Mapping[Anchor | None, list[Thread]]
) -> Iterator[Row]:
    before, after = old.files.get(old_name, ""), new.files.get(name, "")
    new_html = highlighted_lines(after, name)
    old_html = new_html if before == after else highlighted_lines(before, old_name)
    for left, right in matching.pairs(before.split("\n")[: len(old_html)], after.split("\n")[: len(new_html)]):
        was = None if left is None else Anchor(old.key, left + 1, old_name)
        now = None if right is None else Anchor(new.key, right + 1, name)
        threads = [thread for anchor in dict.fromkeys([was, now]) if anchor for thread in by_anchor.get(anchor, [])]
        if was and now:
            yield Row("same", was.line, now.line, new_html[now.line - 1], now, threads)
        elif now:
            yield Row("added", None, now.line, new_html[now.line - 1], now, threads)
        elif was:
            yield Row("removed", was.line, None, old_html[was.line - 1], was, threads)


def _fold(rows: list[Row]) -> list[tuple[bool, list[Row]]]:
    shown = matching.near([index for index, row in enumerate(rows) if row.kind != "same" or row.threads])
    hunks = [
        (is_far, [row for _, row in hunk]) for is_far, hunk in groupby(enumerate(rows), lambda x: x[0] not in shown)
    ]
    return [(is_far and len(hunk) > CONTEXT, hunk) for is_far, hunk in hunks]
