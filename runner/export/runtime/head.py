"""The head that this wheel holds."""

import hashlib
import json
from pathlib import Path

from .dispatch import Kernel

_TEXT = Path(__file__).with_name("head.json").read_text(encoding="utf-8")
_HEAD = json.loads(_TEXT)

NAME: str = _HEAD["name"]
BLOCK_TOKENS: int = _HEAD["block_tokens"]
VLLM_RELEASES: list[str] = _HEAD["vllm_releases"]
KERNELS = [Kernel(**each) for each in _HEAD["kernels"]]


def digest() -> str:
    """Of the envelopes and the code that seats kernels, which together decide what an engine compiles."""
    sources = sorted(Path(__file__).parent.glob("*.py")) + sorted(Path(__file__).with_name("vllm").glob("*.py"))
    return hashlib.sha256(b"".join([_TEXT.encode(), *(each.read_bytes() for each in sources)])).hexdigest()
