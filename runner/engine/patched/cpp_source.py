"""Reads from the text of C++ and CUDA files what they include, define and call, with no compiler."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

UNITS = (".cu", ".cpp", ".cc", ".c")
SOURCES = (*UNITS, ".h", ".hpp", ".cuh", ".inl", ".inc")

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
# Formatters start a function at the left margin, even in a namespace.
_SIGNATURE = r"^(?=[A-Za-z_])([^;{}()=#]{1,400}?)\b(\w+)\s*\([^;{}#]{0,6000}\)\s*"
_DEFINITION, _PROTOTYPE = (re.compile(_SIGNATURE + end, re.MULTILINE) for end in (r"\{", ";"))
_NOT_LINKED = re.compile(r"\b(static|inline|constexpr|__global__|__device__)\b")
_DEFINED_OP = re.compile(r'\.def\(\s*"([\w.]+)')
_BOUND = re.compile(r"&\s*(?:\w+::)*(\w+)")


@dataclass(frozen=True)
class Source:
    text: str

    @cached_property
    def code(self) -> str:
        return _STRING_OR_COMMENT.sub(lambda found: found[1] or " ", self.text)

    @cached_property
    def defined(self) -> set[str]:
        """The functions that another unit could call."""
        return {name for before, name in _DEFINITION.findall(self.code) if not _NOT_LINKED.search(before)}

    @cached_property
    def prototypes(self) -> set[tuple[str, str]]:
        """Each declared function's name, and its declaration."""
        return {(found[2], " ".join(found[0].split())) for found in _PROTOTYPE.finditer(self.code)}

    @cached_property
    def body(self) -> list[str]:
        """The words and signs of all but the prototypes."""
        return re.findall(r"\w+|\S", _PROTOTYPE.sub("", self.code))

    @property
    def schemas(self) -> set[tuple[str, str]]:
        """Each op that is defined, and the statement that does so."""
        return {(op, "".join(each.split())) for each in self.code.split(";") for op in _DEFINED_OP.findall(each)}

    @property
    def bindings(self) -> set[tuple[str, str]]:
        """Each function whose address a statement takes, as one that registers an op does, and that statement."""
        return {(name, "".join(each.split())) for each in self.code.split(";") for name in _BOUND.findall(each)}


class Sources:
    """The files of one library, by their paths."""

    def __init__(self, files: Mapping[str, Source], units: Iterable[str], include_path: Iterable[str]) -> None:
        self._files, self.units = files, set(units)
        folders = list(include_path)

        def included(path: str) -> set[str]:
            names = _INCLUDE.findall(files[path].code)
            found = (posixpath.join(each, name) for name in names for each in (posixpath.dirname(path), *folders))
            return set(map(posixpath.normpath, found)) & files.keys()

        self._parts = {unit: reachable({unit}, included) for unit in self.units}
        self._needs = {unit: self._needed_by(unit) for unit in self.units}

    def including(self, path: str) -> set[str]:
        return {unit for unit, parts in self._parts.items() if path in parts}

    def defining_or_calling(self, names: set[str]) -> set[str]:
        return {unit for unit in self.units if names & (self._files[unit].defined | self._needs[unit])}

    def callers(self, unit: str) -> set[str]:
        return {other for other in self.units if self._needs[other] & self._files[unit].defined}

    def callees(self, unit: str) -> set[str]:
        return {other for other in self.units if self._needs[unit] & self._files[other].defined}

    def _needed_by(self, unit: str) -> set[str]:
        parts = [self._files[path] for path in self._parts[unit]]
        declared = {name for part in parts for name, _ in part.prototypes}
        used = {word for part in parts for word in declared.intersection(part.body)}
        return used.difference(*(part.defined for part in parts))


def reachable(start: Iterable[str], neighbours: Callable[[str], set[str]]) -> set[str]:
    found, waiting = set(start), list(start)
    while waiting:
        new = neighbours(waiting.pop()) - found
        found |= new
        waiting += new
    return found
