"""Reads a project in the layout of Hugging Face's kernel-builder, which has a `build.toml` and `torch-ext/NAME/`."""

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from .recipe import UNITS, CompileError, Files, Recipe, Unit, flags_for, options_of

_BACKENDS = {"cuda": "cuda", "cpp": "cpu"}
_DEFINES = {"cuda": ("-DCUDA_KERNEL", "-DUSE_CUDA=1", "-DENABLE_FP8"), "cpu": ("-DCPU_KERNEL",)}
_EXPANDING = "".join(
    f"#define {macro}_EXPAND(...) {macro}(__VA_ARGS__)\n"
    for abi in ("", "STABLE_")
    for macro in (f"{abi}TORCH_LIBRARY", f"{abi}TORCH_LIBRARY_IMPL")
)
# The library is loaded for its operators and never imported, so REGISTER_EXTENSION has nothing to do.
_REGISTRATION = f"""#pragma once
#define HEADROOM_PASTE(left, right) left##right
#define HEADROOM_QUOTE(words) #words
#define CONCAT(left, right) HEADROOM_PASTE(left, right)
#define STRINGIFY(words) HEADROOM_QUOTE(words)
#define REGISTER_EXTENSION(name)
{_EXPANDING}"""
_OPS = """import torch

ops = torch.ops.{namespace}


def add_op_namespace_prefix(name):
    return "{namespace}::" + name
"""


@dataclass(frozen=True)
class Project:
    file: str
    """The path of its `build.toml`."""
    tables: dict[str, Any]

    @property
    def package(self) -> str:
        return str(self.tables["general"]["name"]).replace("-", "_")

    @property
    def import_root(self) -> str:
        return self._path("torch-ext")

    def ops_module(self, prefix: str) -> tuple[str, str]:
        """Return the path and the text of the module `_ops`, which the project expects its build to write."""
        return f"{self.import_root}/{self.package}/_ops.py", _OPS.format(namespace=prefix + self.package)

    def recipe(self, files: Files, language: str, architecture: str) -> Recipe | None:
        """Return how to build the project's extension, or None if it is all Python."""
        if language not in _BACKENDS or not self.tables.get("kernel"):
            return None
        try:
            units = self._units(files, language, architecture)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise CompileError(f"{self.file} lacks a key, or has a value of the wrong kind: {error!r}") from None
        return Recipe(units, self.package, has_torch=True, headers=(("registration.h", _REGISTRATION),))

    def _units(self, files: Files, language: str, architecture: str) -> tuple[Unit, ...]:
        backend, options = _BACKENDS[language], options_of(files)
        kernels = [each for each in self.tables["kernel"].values() if each.get("backend", "cuda") == backend]
        if not kernels:
            raise CompileError(f"{self.file} has no kernel for the backend {backend}, which language {language} needs")
        if "torch" not in self.tables:
            raise CompileError(f"{self.file} has no [torch] table, and only that binding is built from a build.toml")
        common, units = (*_DEFINES[backend], *self._stable_abi(backend)), {}
        for part in (self.tables["torch"], *kernels):
            include = (*map(self._path, _strings(part, "include")), *options.get("include", ()))
            built_for = _architecture(_strings(part, "cuda-capabilities"), architecture) if backend == "cuda" else ""
            for name in map(self._path, _strings(part, "src")):
                if not name.endswith(UNITS[language]):
                    continue
                if name not in files:
                    raise CompileError(f"{self.file} names {name}, which is not among the files")
                flags = _strings(part, "cuda-flags" if name.endswith(".cu") else "cxx-flags")
                units[name] = Unit(name, (*common, *flags, *flags_for(name, options)), include, built_for)
        return tuple(units.values())

    def _stable_abi(self, backend: str) -> list[str]:
        version = self.tables["torch"].get("stable-abi")
        if not (version := version.get(backend) if isinstance(version, dict) else version):
            return []
        major, minor = map(int, version.split(".")[:2])
        return [f"-DTORCH_TARGET_VERSION={major << 56 | minor << 48:#x}"]

    def _path(self, name: str) -> str:
        return os.path.normpath(PurePosixPath(self.file).parent / name)


def find(files: Files, language: str) -> Project | None:
    """Return the project that `kernel.toml` names, or else the one that the entry imports, or else the only one."""
    if named := options_of(files).get("toml"):
        if project := _read(files, os.path.normpath(named), must_parse=True):
            return project
        raise CompileError(f"kernel.toml: build.toml names {named}, which needs a [general] name and torch-ext/NAME/")
    names = [name for name in files if PurePosixPath(name).name == "build.toml"]
    projects = [each for name in names if (each := _read(files, name, must_parse=_has_torch_ext(files, name)))]
    if len(projects) > 1:
        entry = files.get(tomllib.loads(files["kernel.toml"])["entry"].partition(":")[0].strip(), "")
        projects = [each for each in projects if re.search(rf"(?:import|from)\s+{each.package}\b", entry)] or projects
    if len(projects) > 1 and language in _BACKENDS:
        raise CompileError(f"kernel.toml: set build.toml to one of {', '.join(each.file for each in projects[:5])}")
    return projects[0] if len(projects) == 1 else None


def import_roots(folder: Path) -> list[Path]:
    """Return the folder that holds the package of a project which has been built."""
    return sorted({path.parent.parent for path in folder.rglob("torch-ext/*/_ops.py")})


def _has_torch_ext(files: Files, file: str) -> bool:
    return any(name.startswith(f"{file.removesuffix('build.toml')}torch-ext/") for name in files)


def _read(files: Files, file: str, *, must_parse: bool) -> Project | None:
    """Return None for a file that some other tool reads."""
    try:
        project = Project(file, tomllib.loads(files.get(file, "")))
        is_whole = project.package.isidentifier() and f"{project.import_root}/{project.package}/__init__.py" in files
    except tomllib.TOMLDecodeError as error:
        if must_parse:
            raise CompileError(f"{file} is not valid TOML: {error}") from None
        return None
    except (KeyError, TypeError):
        return None
    return project if is_whole else None


def _strings(table: dict[str, Any], key: str) -> list[str]:
    values = table.get(key, [])
    if not (isinstance(values, list) and all(isinstance(each, str) for each in values)):
        raise TypeError(f"{key} must be a list of strings")
    return values


def _architecture(capabilities: list[str], own: str) -> str:
    """Return "" if the kernel is meant for this device. Otherwise it is built for its own, so that the rest links."""
    listed = [each.removesuffix("+PTX").replace(".", "") for each in capabilities]
    number = own.removeprefix("sm_").removesuffix("a")
    fits = any(int(each) <= int(number) if each.isdigit() else each[:-1] == number for each in listed)
    return "" if fits or not listed else f"sm_{listed[0]}"
