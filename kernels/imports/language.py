"""Detects the language of a kernel that is launched from Python."""

import re
from collections.abc import Iterable

from kernels.submission import SubmissionError

_UNSUPPORTED = {
    "TileLang": r"^[ \t]*(import|from) tilelang\b",
    "the CuTe DSL": r"^[ \t]*(import|from) cutlass\b",
    "cuTile": r"^[ \t]*(import|from) cuda\.tile\b",
    "HIP": r"<hip/hip_runtime\.h>",
}


def detect(sources: Iterable[str]) -> str:
    """Name the language.

    Source with no kernel counts as Triton, and `dispatch` then names the library that it calls.
    """
    text = "\n".join(sources)
    code = re.sub(r"#(?!include).*", "", text)
    for language, pattern in _UNSUPPORTED.items():
        if re.search(pattern, code, re.MULTILINE):
            raise unsupported(language)
    if "__global__" in code or re.search(r"\bcuda_sources\s*=", code):
        return "cuda"
    if re.search(r"\bload_inline\(", code):
        raise unsupported("C++ without CUDA")
    return "triton"


def unsupported(language: str) -> SubmissionError:
    return SubmissionError(f"The kernel's language, {language}, is not supported. Triton and CUDA can be imported.")
