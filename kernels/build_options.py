"""Defines the `[build]` table of `kernel.toml`, which says how to compile a kernel's C, C++ or CUDA."""

from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, Field

from kernels.envelope import Section


def _inside(path: str) -> str:
    if path.startswith("/") or "\\" in path or ".." in PurePosixPath(path).parts:
        raise ValueError(f"{path[:80]!r} must be a path inside the submission, with / between its folders")
    return path


def _module(name: str) -> str:
    if not (name.isascii() and all(map(str.isidentifier, name.split(".")))):
        raise ValueError("must be the name of a Python module, such as _C or my_package._C")
    return name


def _define(text: str) -> str:
    if not text.partition("=")[0].partition("(")[0].isidentifier():
        raise ValueError(f"{text[:80]!r} must be NAME or NAME=VALUE, without -D")
    return text


Word = Annotated[str, Field(min_length=1, max_length=500)]
Inside = Annotated[Word, AfterValidator(_inside)]
_LIST = Field(max_length=256)


class BuildOptions(Section):
    sources: Annotated[tuple[Inside, ...], _LIST] = ()
    include: Annotated[tuple[Inside, ...], _LIST] = ()
    defines: Annotated[tuple[Annotated[Word, AfterValidator(_define)], ...], _LIST] = ()
    cuda_flags: Annotated[tuple[Word, ...], _LIST] = ()
    cxx_flags: Annotated[tuple[Word, ...], _LIST] = ()
    name: Annotated[Word, AfterValidator(_module)] | None = None
    """The name by which Python imports the extension, and which TORCH_EXTENSION_NAME stands for."""
    toml: Inside | None = None
    """The `build.toml` to build, where the submission has several."""
