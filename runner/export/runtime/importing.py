"""Imports a kernel under a package name of its own, in the ladder and in a wheel alike.

Its helpers and the packages that it carries are imported by their usual names, but only by its own modules. So they
neither replace nor yield to the program's modules of the same names, or to those of another kernel.
"""

import builtins
import importlib
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from .native.kernel_builder import import_roots

_CARRIED = "source"
_NEVER_SHADOWED = ("numpy", "torch", "triton")


def import_entry(folder: Path, package: str, entry: str) -> Callable[..., Any]:
    """Import `file.py:function` from a submission's folder."""
    file, _, function = entry.partition(":")
    if package not in sys.modules:
        for each in carried_packages(folder):
            if each["is_compiled"] and (problem := difference(folder, each)):
                raise ImportError(problem)
        sys.meta_path.insert(0, _Finder(folder, package, (folder / file).parent))
        sys.meta_path.append(_Versions(carried_packages(folder)))
    module = importlib.import_module(f"{package}.{file.removesuffix('.py').replace('/', '.')}")
    if not callable(found := getattr(module, function, None)):
        raise ImportError(f"{file} defines no function {function}")
    return found  # type: ignore[no-any-return]


def carried_packages(folder: Path) -> list[dict[str, Any]]:
    origin = folder / _CARRIED / "ORIGIN.json"
    return json.loads(origin.read_text(encoding="utf-8"))["packages"] if origin.exists() else []


def installed_folders(package: str) -> list[Path]:
    found = find_spec(package)
    return [Path(each) for each in (found and found.submodule_search_locations) or ()]


def difference(folder: Path, package: Mapping[str, Any]) -> str:
    """Say how an installed package with compiled parts differs from the one that was submitted, or return ""."""
    name, places = package["name"], installed_folders(package["name"])
    owners = metadata.distributions(name=package["distribution"]) if package["version"] else ()
    version = next((each.version for each in owners), "")
    carried = folder / _CARRIED / name
    texts = {path.relative_to(carried).as_posix(): path.read_text(encoding="utf-8") for path in carried.rglob("*.py")}
    return describe_difference(name, package["version"], texts, version, places)


def describe_difference(name: str, wanted: str, texts: Mapping[str, str], version: str, places: Sequence[Path]) -> str:
    if not places:
        return f"{name} {wanted} is not installed"
    if version.partition("+")[0] != wanted.partition("+")[0]:
        return f"{name} is at {version or 'another version'}, and the kernel was submitted with {wanted}"
    for file, text in sorted(texts.items()):
        if text not in ((each / file).read_text(encoding="utf-8-sig") for each in places if (each / file).is_file()):
            return f"the installed {name}/{file} differs from the submitted one"
    return ""


class _Finder:
    """Finds the modules of one kernel, and gives them an import statement that looks among them first."""

    def __init__(self, folder: Path, package: str, beside_entry: Path) -> None:
        self._package = package
        carried = carried_packages(folder)
        own_roots = list(dict.fromkeys([beside_entry, *import_roots(folder), folder]))
        own = {name for root in own_roots for name in _importable(root)} - ({_CARRIED} if carried else set())
        whole = [each for each in carried if not each["is_compiled"]]
        self._names = own | {each["name"] for each in whole}
        sys.modules[package] = top = ModuleType(package)
        top.__path__ = list(
            dict.fromkeys(map(str, [*own_roots, *(folder / _CARRIED / each["root"] for each in whole)]))
        )
        if len(own) > 1:  # For code that loads a file by its path, which then imports a helper in the usual way.
            sys.path += map(str, own_roots)
        self._importlib = ModuleType(importlib.__name__)
        self._importlib.__getattr__ = lambda name: getattr(importlib, name)  # type: ignore[method-assign]
        self._importlib.import_module = self._import_module  # type: ignore[attr-defined]
        self._builtins = vars(builtins) | {"__import__": self._import}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        found = PathFinder.find_spec(name, path) if name.startswith(f"{self._package}.") else None
        if found and isinstance(found.loader, SourceFileLoader):
            found.loader = _Loader(name, found.loader.path, self._builtins)
        return found

    def _private(self, name: str) -> str:
        return f"{self._package}.{name}" if name.partition(".")[0] in self._names else name

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        return importlib.import_module(self._private(name), package and self._private(package))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        private = name if level else self._private(name)
        found = builtins.__import__(private, globals, locals, fromlist, level)
        if private != name and not fromlist:  # `import a.b` binds `a`.
            return sys.modules[self._private(name.partition(".")[0])]
        return self._importlib if found is importlib else found


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, its_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = its_builtins

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)


class _Versions:
    """Tells a carried package its version, which many ask for on import. An installed one answers first."""

    def __init__(self, packages: Sequence[Mapping[str, Any]]) -> None:
        self._versions = {_normal(each["distribution"]): each["version"] for each in packages if each["version"]}

    def find_spec(self, *args: object) -> None:
        return None

    def find_distributions(self, context: Any) -> Iterator[metadata.Distribution]:
        if version := self._versions.get(_normal(context.name or "")):
            yield _Distribution(f"Name: {context.name}\nVersion: {version}\n")


class _Distribution(metadata.Distribution):
    def __init__(self, text: str) -> None:
        self._text = text

    def read_text(self, filename: str) -> str | None:
        return self._text if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(path)


def _normal(distribution: str) -> str:
    return distribution.lower().replace("-", "_").replace(".", "_")


def _importable(root: Path) -> Iterator[str]:
    """Yield the names in a folder that take precedence over installed modules, as they would for a script."""
    for path in root.iterdir():
        name = path.name.removesuffix(".py")
        if name in _NEVER_SHADOWED or (name in sys.stdlib_module_names and name in sys.modules):
            continue
        is_namespace = path.is_dir() and name.isidentifier() and any(path.rglob("*.py"))
        if path.suffix == ".py" or (path / "__init__.py").exists() or (is_namespace and not _is_regular(name)):
            yield name


def _is_regular(name: str) -> bool:
    """Return whether a module of this name is installed. Headroom's own packages give way."""
    return name not in ("kernels", "runner") and (name in sys.modules or find_spec(name) is not None)
