"""Loads the description of the head that this wheel holds."""

import hashlib
import json
from importlib import import_module
from pathlib import Path
from types import ModuleType

from . import checked
from .dispatch import Kernel

_TEXT = Path(__file__).with_name("head.json").read_text(encoding="utf-8")
_HEAD = json.loads(_TEXT)

NAME: str = _HEAD["name"]
BLOCK_TOKENS: int = _HEAD["block_tokens"]
VLLM_RELEASES: list[str] = _HEAD["vllm_releases"]
FAILURES: list[str] = _HEAD["failures"]
"""A sentence for each kernel that has failed a recheck."""
KERNELS = [Kernel(**each) for each in _HEAD["kernels"]]


def seat_modules(adapter: str) -> dict[str, ModuleType]:
    """Import the modules that operators add to an adapter, by operator. The wheel has them under `ADAPTER/seats/`."""
    names = sorted(path.stem for path in Path(__file__).with_name(adapter).glob("seats/*.py"))
    return {name: import_module(f".{adapter}.seats.{name}", __package__) for name in names}


def digest() -> str:
    """Hash the envelopes, the ranges and the code that seats kernels, which together decide what an engine compiles."""
    sources = sorted(Path(__file__).parent.glob("*.py")) + sorted(Path(__file__).with_name("vllm").rglob("*.py"))
    contents = [each.read_bytes() for each in (checked.FILE, *sources)]
    return hashlib.sha256(b"".join([_TEXT.encode(), *contents])).hexdigest()
