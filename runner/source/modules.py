"""Finds modules and reads what they import and define. Nothing is imported or run."""

import ast
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kernels import python_source

_LOADERS = ("import_module", "__import__", "iter_modules", "walk_packages")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Module:
    name: str
    path: Path
    """Its source, its compiled extension, or the folder of a namespace package."""

    @property
    def is_package(self) -> bool:
        return self.path.name == "__init__.py" or self.path.is_dir()

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @cached_property
    def text(self) -> bytes:
        return self.path.read_bytes() if self.path.suffix == ".py" else b""

    def parse(self) -> ast.Module:
        """Return its tree, which is not kept: those of a whole library would take most of the time to collect."""
        with suppress(SyntaxError, ValueError):  # The runner reports that, with the line.
            return python_source.parse(self.text.decode("utf-8-sig"))
        return ast.Module([], [])

    @cached_property
    def imports(self) -> list[tuple[str, str, str]]:
        """List each import, also those inside functions: the name bound, what that stands for, and what is loaded."""
        found = []
        for node in _statements(self.parse(), into_definitions=True):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                loaded = alias.name
                if isinstance(node, ast.ImportFrom):
                    loaded = f"{self._absolute('.' * node.level + (node.module or ''))}.{alias.name}".lstrip(".")
                is_bound_whole = alias.asname or isinstance(node, ast.ImportFrom)
                meaning = loaded if is_bound_whole else loaded.partition(".")[0]
                found.append((alias.asname or alias.name.partition(".")[0], meaning, loaded))
        return found

    @cached_property
    def definitions(self) -> dict[str, list[ast.AST]]:
        """Map each global name to the statements that define it."""
        found: dict[str, list[ast.AST]] = {}
        for node in _statements(self.parse(), into_definitions=False):
            if isinstance(node, _DEFINITIONS):
                found.setdefault(node.name, []).append(node)
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                for each in ast.walk(node):
                    if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
                        found.setdefault(each.id, []).append(node)
        return found

    @property
    def loads_by_name(self) -> bool:
        return any(f"{loader}(".encode() in self.text for loader in _LOADERS)

    def names_in_strings(self) -> Iterator[str]:
        for node in ast.walk(self.parse()):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                parts = (name := node.value.partition(":")[0]).strip(".").split(".")
                if all(map(str.isidentifier, parts)):
                    yield self._absolute(name).rstrip(".")

    def _absolute(self, name: str) -> str:
        dots = len(name) - len(name.lstrip("."))
        package = self.name.split(".")[: None if self.is_package else -1]
        return ".".join(filter(None, [*package[: len(package) - dots + 1], name[dots:]])) if dots else name


class Modules:
    """The modules of some top-level packages, each given by the folders that it is imported from."""

    def __init__(self, roots: Mapping[str, Sequence[Path]]) -> None:
        self.roots = roots
        self._found: dict[str, Module | None] = {}

    def find(self, name: str) -> Module | None:
        if name not in self._found:
            parts = name.split(".")
            places = [root.joinpath(*parts) for root in self.roots.get(parts[0], ()) if "*" not in name]
            self._found[name] = next((Module(name, path) for path in _candidates(places)), None)
        return self._found[name]

    def along(self, name: str) -> Iterator[Module]:
        """Yield the modules that importing a dotted name loads: each package above it, and then itself if it is one."""
        parts = name.split(".")
        for count in range(1, len(parts) + 1):
            if not (module := self.find(".".join(parts[:count]))):
                return
            yield module

    def imported_by(self, starts: Iterable[Module], within: Container[str]) -> Iterator[Module]:
        """Yield every module of the packages `within` that these may load, nearest first."""
        queue, seen = list(starts), set[str]()
        for module in queue:
            names = [loaded for _, _, loaded in module.imports]
            for found in (each for name in (*names, *self._loaded_by_name(module)) for each in self.along(name)):
                if found.name not in seen and found.name.partition(".")[0] in within:
                    seen.add(found.name)
                    queue.append(found)
                    yield found

    def _loaded_by_name(self, module: Module) -> Iterator[str]:
        """Guess what a module loads by a computed name: those that its strings name, and all in its own package."""
        if not module.loads_by_name:
            return
        package = module.name if module.is_package else module.name.rpartition(".")[0]
        named = list(module.names_in_strings())
        yield from named
        for each in filter(None, map(self.find, [package, *(name for name in named if "." in name)])):
            for path in sorted(each.folder.rglob("*.py")) if each.is_package else ():
                parts = path.relative_to(each.folder).with_suffix("").parts
                yield ".".join([each.name, *parts]).removesuffix(".__init__")


def _candidates(places: Sequence[Path]) -> Iterator[Path]:
    for place in places:
        yield from filter(Path.is_file, (place / "__init__.py", place.with_name(f"{place.name}.py")))
    for place in places:
        yield from (each for each in place.parent.glob("*.so") if each.name.partition(".")[0] == place.name)
    yield from filter(Path.is_dir, places)


def _statements(node: ast.AST, *, into_definitions: bool) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If) and ast.unparse(child.test).endswith("TYPE_CHECKING"):
            child = ast.Module(child.orelse, [])
        if not isinstance(child, ast.expr):
            yield child
            if into_definitions or not isinstance(child, _DEFINITIONS):
                yield from _statements(child, into_definitions=into_definitions)
