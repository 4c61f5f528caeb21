"""Finds the source that a head runs for an operator, as far as the portal has it."""

from collections.abc import Mapping
from dataclasses import dataclass

from kernels.manifest import Manifest
from portal.reviews.heads import Head


@dataclass(frozen=True)
class HeadCode:
    files: Mapping[str, str]
    entry: str
    """The file that holds the entry point."""
    origin: str


def head_code(head: Head, manifest: Manifest) -> HeadCode:
    """Return the last kernel accepted for the operator.

    Without one the engine runs its own code, whose source only runners have, so there are no files.
    """
    target = head.target
    if target.takes_patches:  # A diff brings the lines that it changes.
        accepted = ", ".join(f"#{move.revision.review_id}" for move in head.seated)
        return HeadCode({}, "", f"{target.engine} at {target.commit[:12]}" + (f" with {accepted}" if accepted else ""))
    for move in reversed(head.seated):
        for part in move.revision.manifest.parts:
            if part.operator == manifest.operator:
                entry = part.entry.partition(":")[0]
                return HeadCode(move.revision.submission.files, entry, f"the kernel of #{move.revision.review_id}")
    if manifest.reference or not target.has_engine:
        return HeadCode({}, "", "no code for this operator")
    compiled = ", which its compiler may fuse with the operator's neighbours" * target.compiles
    return HeadCode({}, "", f"the code of {target.engine_label} itself{compiled}. The portal has no source for it")
