"""Builds a kernel in a copy of its folder, and loads its extension, so that its entry can be imported."""

import ctypes
import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path, PurePosixPath
from types import ModuleType

from . import compiling, kernel_builder, namespaces, recipe, toolchain
from .recipe import LIBRARY, Files

_ALIAS = "import sys\n\nsys.modules[__name__] = sys.modules[{name!r}]\n"


@dataclass
class Built:
    units: list[str] = field(default_factory=list)
    """The files that were compiled."""
    ptx: list[str] = field(default_factory=list)


def build(folder: Path, language: str, architecture: str, *, loads: bool = True) -> Built:
    """Build the kernel in `folder`, whose files may be changed. Without `loads`, only compile it."""
    files, built = recipe.read(folder), Built()
    prefix = namespaces.prefix_of(files)
    if project := kernel_builder.find(files, language):
        name, text = project.ops_module(prefix)
        (folder / name).write_text(text)
    if language == "triton":
        return built
    is_for_gpu = language not in ("c", "cpp")
    if is_for_gpu:
        built.ptx += _assemble(folder, files, architecture)
    if not (plan := project.recipe(files, language, architecture) if project else recipe.plan(files, language)):
        return built
    built.units += [unit.name for unit in plan.units]
    if language == "c":
        flags = [*plan.units[0].flags, *(f"-I{each}" for each in plan.units[0].include)]
        toolchain.run(
            folder, os.environ.get("CC", "cc"), *toolchain.C_FLAGS, *flags, "-o", LIBRARY, *built.units, "-lm"
        )
        return built
    if plan.has_torch:
        for name, text in namespaces.renamed(files, plan, prefix).items():
            (folder / name).write_text(text, encoding="utf-8")
    tools = toolchain.Toolchain(plan, architecture if is_for_gpu else "", prefix, recipe.code_of(files))
    output = compiling.compiled(tools, folder, links=loads)
    built.ptx += [path.read_text(errors="replace") for path in sorted(output.glob("*.ptx"))]
    if loads:
        (folder / LIBRARY).symlink_to(output / LIBRARY)
        if is_for_gpu:
            with suppress(OSError):  # For source that calls the driver, as TMA's descriptors do.
                ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
        if plan.has_torch:
            _load(tools, folder, files, output / LIBRARY)
    return built


def _assemble(folder: Path, files: Files, architecture: str) -> list[str]:
    """Assemble each .ptx file into a .cubin beside it, and return their texts."""
    modules = {name: text for name, text in files.items() if name.endswith(".ptx")}
    for name, text in modules.items():
        target = toolchain.ptx_architecture(text, architecture)
        toolchain.run(folder, toolchain.ptxas(), f"-arch={target}", name, "-o", f"{name[:-4]}.cubin")
    return list(modules.values())


def _load(tools: toolchain.Toolchain, folder: Path, files: Files, library: Path) -> None:
    """Register the library's operators, and let the entry import its modules by their own names."""
    plan, prefix = tools.recipe, tools.prefix
    short = plan.module.rpartition(".")[2]
    if prefix not in sys.modules:  # A head can hold the same kernel twice.
        holder = ModuleType(prefix)
        vars(holder)["library"] = ctypes.CDLL(str(library))
        sys.modules[prefix] = holder
    loaded, places = sys.modules[prefix].library, {short: prefix}
    for written in dict.fromkeys(recipe.PYBIND.findall(tools.code)):
        name = short if written == "TORCH_EXTENSION_NAME" else written
        # A macro may spell the name, and `#if` may have left the module out.
        for symbol, place in ((name, name), (prefix + short, short)):
            if hasattr(loaded, f"PyInit_{symbol}"):
                places[place] = _import(f"{prefix}.{symbol}", loaded._name)
                break
    for name, module in places.items():
        for place in _places(files, name):
            (folder / place).write_text(_ALIAS.format(name=module))


def _import(name: str, library: str) -> str:
    if name not in sys.modules:
        loader = ExtensionFileLoader(name, library)
        spec = spec_from_loader(name, loader, origin=library)
        assert spec
        module = module_from_spec(spec)
        loader.exec_module(module)
        sys.modules[name] = module
    return name


def _places(files: Files, name: str) -> list[str]:
    """Return the files that are to stand for an extension module: one in each package, where its name is free."""
    modules = [PurePosixPath(each.removesuffix(".py")) for each in files if each.endswith(".py")]
    taken = {place for each in modules for place in (each, *each.parents)}
    folders = {folder for each in modules for folder in each.parents}
    # A package of the same name must not be hidden from any folder that the entry imports from.
    namesakes = {folder for folder in folders if folder.name == name}
    return [f"{folder / name}.py" for folder in namesakes or folders if folder / name not in taken]
