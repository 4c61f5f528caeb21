"""Writes and reads the file of `headroom target new`. It has the form of a head's file, with no kernels."""

from kernels.heads import Head
from kernels.targets import Target

MAX_BYTES = 7 * 2**20
IN_SUBMISSION = "headroom_target.json"
"""`verify` looks in this file for a claim's target that is not built in."""


def text_of(target: Target) -> str:
    return Head.first(target).model_dump_json(include={"format", "target"}, indent=1) + "\n"


def target_of(text: str) -> Target:
    """Return the target in such a file, or raise ValueError."""
    return Head.model_validate_json(text).target
