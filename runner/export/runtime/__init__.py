"""Reviewed kernels for a transformers model: `patch(model)`. README.md, beside this file, lists them."""

import json
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from .dispatch import FallbackWarning, Kernel, OutsideEnvelope, Seats

if TYPE_CHECKING:
    from .transformers.patching import Patch

__all__ = ["HEAD", "FallbackWarning", "OutsideEnvelope", "ops", "patch"]

_head = json.loads(Path(__file__).with_name("head.json").read_text(encoding="utf-8"))
_kernels = [Kernel(**each) for each in _head["kernels"]]

HEAD: str = _head["name"]
ops = SimpleNamespace(**Seats(_kernels).functions())
"""Each operator as a guarded function."""


def patch(model: Any) -> "Patch":
    """Seat the kernels in this one model. The result says what ran, and undoes it."""
    from .transformers.patching import Patch  # Beside vLLM, transformers may be a release that this cannot import.

    return Patch(model, HEAD, Seats(_kernels), _head["block_tokens"])
