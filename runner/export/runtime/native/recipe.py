"""Works out what to compile, from a kernel's files and the `[build]` table of its `kernel.toml`."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

LIBRARY = "libkernel.so"
UNITS = {"c": (".c",), "cpp": (".cpp", ".cc", ".cxx"), "cuda": (".cu", ".cpp", ".cc", ".cxx")}
"""The suffixes of the files that each language compiles on their own."""
TORCH_LIBRARY = re.compile(r"\b(?:STABLE_)?TORCH_LIBRARY(?:_IMPL|_FRAGMENT)?(?:_EXPAND)?\s*\(\s*")
PYBIND = re.compile(r"\bPYBIND11_MODULE\s*\(\s*(\w+)")
TVM_FFI = re.compile(r"\bTVM_FFI_DLL_EXPORT_TYPED_FUNC\b")

_NOT_NATIVE = (".py", ".toml", ".json", ".jsonl", ".md", ".txt", ".ptx")
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+")|//.*|/\*[\s\S]*?(?:\*/|\Z)')
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.MULTILINE)
_NAME_IN_SETUP = re.compile(r"""(?:CUDA|Cpp)Extension\(\s*(?:name\s*=\s*)?["']([\w.]+)["']""", re.ASCII)

Files = Mapping[str, str]


class CompileError(Exception):
    pass


@dataclass(frozen=True)
class Unit:
    """A file that is compiled on its own."""

    name: str
    flags: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    architecture: str = ""
    """The architecture to compile for, if that is not the device's."""


@dataclass(frozen=True)
class Recipe:
    units: tuple[Unit, ...]
    module: str = "_C"
    """The extension's name, which TORCH_EXTENSION_NAME stands for."""
    has_torch: bool = False
    has_tvm_ffi: bool = False
    headers: tuple[tuple[str, str], ...] = ()
    """The name and text of each header that the source expects its build to supply."""


def read(folder: Path) -> dict[str, str]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8", errors="replace") for path in paths}


def options_of(files: Files) -> dict[str, Any]:
    options: dict[str, Any] = tomllib.loads(files.get("kernel.toml", "")).get("build", {})
    return options


def is_native(name: str) -> bool:
    return not name.lower().endswith(_NOT_NATIVE)


def code_of(files: Files) -> str:
    """Join the C, C++ and CUDA files, without their comments."""
    texts = (text for name, text in files.items() if is_native(name))
    return "\n".join(_STRING_OR_COMMENT.sub(lambda found: found[1] or " ", text) for text in texts)


def plan(files: Files, language: str) -> Recipe | None:
    """Return how to build the kernel's library, or None if it has none or the entry builds its own."""
    options, python = options_of(files), [text for name, text in files.items() if name.endswith(".py")]
    names = _sources(files, options.get("sources", ()), UNITS.get(language, UNITS["cuda"]))
    code = code_of(files) if language in UNITS else ""
    has_torch, has_tvm_ffi = bool(TORCH_LIBRARY.search(code) or PYBIND.search(code)), bool(TVM_FFI.search(code))
    if language == "c" and not names and (has_torch or has_tvm_ffi):
        raise CompileError('kernel.toml: language c compiles only .c files. For C++ with a binding, set it to "cpp"')
    builds_itself = any(_starts_a_build(name, text) for name, text in files.items())
    is_asked_for = language == "c" or bool(options) or any(LIBRARY in text for text in python)
    if not (names and (is_asked_for or ((has_torch or has_tvm_ffi) and not builds_itself))):
        return None
    in_setup = {name for text in python for name in _NAME_IN_SETUP.findall(text)}
    module = options.get("name") or (in_setup.pop() if len(in_setup) == 1 else Recipe.module)
    # Projects keep their headers in such folders, and a build script that is not run here would name them.
    usual = {str(each) for name in files for each in PurePosixPath(name).parents if each.name in ("include", "csrc")}
    include = (*options.get("include", ()), *([] if "include" in options else sorted(usual)), ".")
    units = tuple(Unit(name, flags_for(name, options), include) for name in names)
    return Recipe(units, module, has_torch, has_tvm_ffi)


def flags_for(name: str, options: Mapping[str, Any]) -> tuple[str, ...]:
    flags = options.get("cuda_flags" if name.endswith(".cu") else "cxx_flags", ())
    return (*(f"-D{each}" for each in options.get("defines", ())), *flags)


def _starts_a_build(name: str, text: str) -> bool:
    if not name.endswith(".py") or PurePosixPath(name).name == "setup.py":
        return False
    loads = re.search(r"cpp_extension|tvm_ffi\.cpp", text) and re.search(r"\bload(?:_inline)?\b", text)
    return bool(loads or ("subprocess" in text and re.search(r"nvcc|[cg]\+\+", text)))


def _sources(files: Files, patterns: Sequence[str], suffixes: tuple[str, ...]) -> list[str]:
    """Return the files that the patterns name. By default that is every unit which no other file includes."""
    units = [name for name in files if name.endswith(suffixes)]
    if not patterns:
        included = {
            _resolved(name, each, files)
            for name, text in files.items()
            if is_native(name)
            for each in _INCLUDE.findall(text)
        }
        return [name for name in units if name not in included]
    chosen: list[str] = []
    for pattern in patterns:
        if not (found := _matching(units, pattern)):
            raise CompileError(f"kernel.toml: build.sources names {pattern}, which is no {' or '.join(suffixes)} file")
        chosen += found
    return list(dict.fromkeys(chosen))


def _matching(names: Iterable[str], pattern: str) -> list[str]:
    """Match a file, a folder or a pattern, in which * also matches a slash."""
    pattern = str(PurePosixPath(pattern)).replace("**/", "*")
    return [name for name in names if fnmatchcase(name, pattern) or PurePosixPath(name).is_relative_to(pattern)]


def _resolved(including: str, name: str, files: Files) -> str:
    beside = os.path.normpath(PurePosixPath(including).parent / name)
    return beside if beside in files else name
