"""Reviewed kernels. vLLM finds them by itself, and a transformers model takes `patch(model)`. See README.md."""

import warnings
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from . import head
from .dispatch import FallbackWarning, OutsideEnvelope, Seats

if TYPE_CHECKING:
    from .transformers.patching import Patch

__all__ = ["HEAD", "FallbackWarning", "OutsideEnvelope", "ops", "patch"]

for _failure in head.FAILURES:
    warnings.warn(f"{head.NAME}: {_failure}", stacklevel=2)

HEAD = head.NAME
ops = SimpleNamespace(**Seats(head.KERNELS).functions())
"""Holds each operator as a function that checks the envelope and the checked range before it calls a kernel."""


def patch(model: Any) -> "Patch":
    """Seat the kernels in this one model. The result says what ran, and undoes it."""
    from .transformers.patching import Patch  # Beside vLLM, transformers may be a release that this cannot import.

    return Patch(model, HEAD, Seats(head.KERNELS), head.BLOCK_TOKENS)
