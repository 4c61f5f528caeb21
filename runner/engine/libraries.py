"""Reads the versions of the libraries that set an engine's speed, without starting its interpreter."""

import re
from collections.abc import Iterable
from pathlib import Path

_SETS_THE_SPEED = re.compile(
    r"(torch|triton|transformers|numpy|deep_gemm|(?:flash|sgl|vllm|nvidia_cublas|nvidia_cudnn|nvidia_cutlass)\w*)"
    r"-(.+)\.dist-info",
    re.IGNORECASE,
)


def versions_in(folders: Iterable[Path]) -> dict[str, str]:
    """Look in folders of packages and in whole environments. As on import, the first to have a library counts."""
    found: dict[str, str] = {}
    for folder in folders:
        for path in sorted([*folder.glob("*.dist-info"), *folder.glob("lib*/python*/*-packages/*.dist-info")]):
            if library := _SETS_THE_SPEED.fullmatch(path.name):
                found.setdefault(library[1].lower(), library[2])
    return found
