"""Tells a package that this machine lacks from a file that the submission lacks."""

import re
import sys
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import PurePosixPath

from kernels.source import is_carried

_NO_MODULE = re.compile(r"(?:ModuleNotFoundError|ImportError|built here|python[\d.]*): No module named '?([\w.]+)")
_NO_LIBRARY = re.compile(
    r"(?:Import|OS)Error: (?!libcuda\.|libnvidia|libkernel\.)(lib[\w.+-]+): cannot open shared object file"
    r"|ld: cannot find (-l[\w.+-]+)"
    r"|raise child_exception_type.*\nFileNotFoundError: \[Errno 2\] No such file or directory: '([\w.+-]+)'"
)
"""Matches a shared library that cannot be loaded or linked, and a program that `subprocess` cannot find."""
_NO_HEADER = re.compile(r'error: (?:cannot open source file "|\')?([\w./+-]+)(?:"|: No such file|\' file not found)')
_NAMESPACES = ("cuda.", "nvidia.", "google.")
"""Separate packages install their modules under these names."""
_LIBRARY_HEADERS = ("cutlass/", "cute/", "cub/", "thrust/", "cublas", "cusparse", "cusolver", "Python.h")
"""It is usual to include these through torch's headers, or in quotes, as one does a header of one's own."""


def missing_package(report: str, files: Mapping[str, str]) -> str:
    """Name the module, library, program or header whose absence led to the failure in `report`, or return "".

    `files` are the submission's. A relative import, and a module that an installed package lacks, have dotted names.
    They are the author's errors.
    """
    modules, sources = _NO_MODULE.findall(report), "\n".join(files.values())
    written = [name for name in files if not is_carried(name, files)]
    own = {part for name in written for part in PurePosixPath(name.removesuffix(".py")).parts}
    dotted = {name for name in modules if "." in name and not name.startswith(_NAMESPACES)}
    own |= dotted | {name.removeprefix("submission.") for name in dotted}  # An entry may try an import both ways.
    headers = [
        name
        for name in _NO_HEADER.findall(report)
        if name.startswith(_LIBRARY_HEADERS) or (f"<{name}>" in sources and PurePosixPath(name).name not in own)
    ]
    names = [name for name in (*modules, *_asked_for(report, sources)) if name not in own]
    return next(iter([*names, *map("".join, _NO_LIBRARY.findall(report)), *headers]), "")


def _asked_for(report: str, sources: str) -> Iterator[str]:
    """Yield the modules that the author imports, that are not installed, and that an ImportError of theirs names."""
    said = " ".join(re.findall(r"^ImportError: (?!cannot import)(.*)", report, re.MULTILINE)).lower().replace("-", "_")
    named = set(re.findall(r"\w+", said))
    for name in re.findall(r"^[ \t]*(?:from|import) (\w+)", sources, re.MULTILINE):
        if name.lower() in named and name not in sys.modules and not find_spec(name):
            yield name
