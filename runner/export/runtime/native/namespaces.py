"""Gives a kernel's operators and modules names of their own.

A process can define a namespace of `torch.ops` only once, and two kernels may both use `_C`, as vLLM does. So each
namespace gets a prefix, in the copy of the source that is built and imported. No line moves.
"""

import hashlib
import json
import re
from collections.abc import Iterator

from .recipe import TORCH_LIBRARY, Files, Recipe, code_of, is_native

PREFIX = re.compile(r"hr[0-9a-f]{12}_")

_EXTENSION_NAME = "TORCH_EXTENSION_NAME"
_TORCHS_OWN = ("_", "aten", "c10d", "prim", "prims")
_REGISTRATION = re.compile(rf"({TORCH_LIBRARY.pattern})(\w+)(?=\s*,)")
_JOINED_NAME = re.compile(rf"{TORCH_LIBRARY.pattern}\w+\(\s*{_EXTENSION_NAME}\s*,\s*(\w+)")
_ALIAS = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+(\w+)[ \t]*$", re.MULTILINE)
_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+\w+\(([^)]*)\)(?:.*\\\n)*.*", re.MULTILINE)


def prefix_of(files: Files) -> str:
    return f"hr{hashlib.sha256(json.dumps(dict(files)).encode()).hexdigest()[:12]}_"


def renamed(files: Files, recipe: Recipe, prefix: str) -> dict[str, str]:
    """Return the new text of each file that names one of the kernel's namespaces."""
    code, extension = code_of(files), recipe.module.rpartition(".")[2]
    flags = "\n".join({flag for unit in recipe.units for flag in unit.flags})
    aliases = dict(_ALIAS.findall(code)) | dict(re.findall(r"^-D(\w+)=(\w+)$", flags, re.MULTILINE))
    aliases[_EXTENSION_NAME] = extension

    def resolved(name: str) -> str:
        for _ in aliases:
            name = aliases.get(name, name)
        return name

    names = {resolved(found[2]) for found in _registrations(code)} - set(_TORCHS_OWN)
    names |= {extension + ending for ending in _JOINED_NAME.findall(code)}
    if not names:
        return {}
    any_name = f"(?=(?:{'|'.join(sorted(names))})"

    def in_native(text: str) -> str:
        for found in reversed(list(_registrations(text))):
            if resolved(found[2]) in names:
                text = f"{text[: found.start(2)]}{prefix}{resolved(found[2])}{text[found.end(2) :]}"
        return re.sub(rf'"{any_name}::)', f'"{prefix}', text)

    def in_python(text: str) -> str:
        ops = r"\bops" if re.search(r"from torch import .*\bops\b", text) else r"\btorch\.ops"
        as_string = rf"""(?:\bLibrary\(|attr\(\s*(?:torch\.)?ops\s*,)\s*["']{any_name}["'])"""
        return re.sub(rf"""{ops}\.{any_name}\b)|["']{any_name}::)|{as_string}""", rf"\g<0>{prefix}", text)

    changed = {name: in_native(text) for name, text in files.items() if is_native(name)}
    changed |= {name: in_python(text) for name, text in files.items() if name.endswith(".py")}
    return {name: text for name, text in changed.items() if text != files[name]}


def _registrations(text: str) -> Iterator[re.Match[str]]:
    """Find each TORCH_LIBRARY and its like, except where the namespace is a parameter of the macro round it."""
    macros = [(found.span(), re.findall(r"\w+", found[1])) for found in _MACRO.finditer(text)]
    for found in _REGISTRATION.finditer(text):
        if not any(start <= found.start() < end and found[2] in names for (start, end), names in macros):
            yield found
