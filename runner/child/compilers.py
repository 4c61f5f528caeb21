"""Compiles C, CUDA C++ and PTX, and reports each compiled kernel's registers, spills and shared memory."""

import ctypes
import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from kernels.languages import LANGUAGES
from kernels.manifest import Manifest
from kernels.targets import Target, architectures_of
from runner.child import source
from runner.child.source import FOLDER
from runner.export.runtime.native import building, toolchain
from runner.sandbox.messages import Build

_PTX_FOLDER = Path("kept").resolve()
"""Every compiler's PTX is collected in this folder."""
_SETS_COMPILER_OPTIONS = re.compile(r"cpp_extension|[\"']-[DI]")
"""Matches an entry that supplies headers or definitions, without which its .cu files may not compile."""
_PTXAS_USAGE = re.compile(
    r"Compiling entry function '(?P<name>[^']+)'.*?(?P<spilled>\d+) bytes spill stores"
    r".*?Used (?P<registers>\d+) registers(?:[^\n]*?(?P<shared>\d+) bytes smem)?",
    re.DOTALL,
)


def host_compiler(language: str = "c") -> str:
    compiler = os.environ.get("CC", "cc") if language == "c" else os.environ.get("CXX", "c++")
    if not shutil.which(compiler):
        raise FileNotFoundError(f"this runner has no {LANGUAGES[language].label} compiler named {compiler}")
    return compiler


def architecture_for(manifest: Manifest, target: Target) -> str:
    """Return the architecture of this machine's GPU if the envelope lists it, and otherwise the target's."""
    if not target.hardware.is_gpu:
        return "sm_90"
    own = architectures_of("sm_{}{}".format(*torch.cuda.get_device_capability())) if torch.cuda.is_available() else ()
    return next(name for name in (*own, *target.hardware.architectures) if name in manifest.envelope.hardware)


def build(language: str, architecture: str, folder: Path = FOLDER, *, will_import: bool = True) -> list[Build]:
    """Build the submission as a head's wheel does, and describe what was compiled for a CPU.

    Other .cu files are the entry's to build. Where it cannot be imported, those that stand alone are compiled here.
    """
    built = building.build(folder, language, architecture, loads=will_import)
    if language == "triton":
        return []
    if not LANGUAGES[language].on_gpu:
        options = f"cc {' '.join(toolchain.C_FLAGS)}" if language == "c" else "c++ -O3 -fopenmp"
        return [Build(kernel=name, options=options) for name in built.units]
    keep_nvcc_output()
    for ptx in built.ptx:
        _keep(ptx)
    if not (will_import or built.units):
        _compile_alone(architecture, folder)
    return []


def _compile_alone(architecture: str, folder: Path) -> None:
    files = source.files(folder)
    if any(_SETS_COMPILER_OPTIONS.search(text) for name, text in files.items() if name.endswith(".py")):
        return
    flags = (*toolchain.NVCC_FLAGS, "-std=c++17", *toolchain.cutlass_flags(), toolchain.gencode(architecture))
    for name in files:
        if name.endswith(".cu"):
            toolchain.run(
                folder,
                "nvcc",
                *flags,
                "-cubin",
                "--keep",
                f"--keep-dir={_PTX_FOLDER}",
                name,
                "-o",
                str(_PTX_FOLDER / "alone.cubin"),
            )


def keep_nvcc_output() -> None:
    """Make every later run of nvcc keep its PTX, including those that the submission starts."""
    _PTX_FOLDER.mkdir(exist_ok=True)
    os.environ["NVCC_APPEND_FLAGS"] = f"-lineinfo --keep --keep-dir={_PTX_FOLDER}"


def keep_nvrtc_output() -> None:
    """Collect the PTX of programs that are compiled through torch's or NVIDIA's bindings."""
    from torch.cuda import _utils

    def through_torch(load: Any = _utils._get_nvrtc_library) -> Any:
        """Load NVRTC for torch, which itself asks a program only for its cubin."""
        library = load()
        compile_program = library.nvrtcCompileProgram

        def compile_and_keep(program: Any, *args: Any) -> Any:
            status, size = compile_program(program, *args), ctypes.c_size_t()
            if not (status or library.nvrtcGetPTXSize(program, ctypes.byref(size))):
                ptx = ctypes.create_string_buffer(size.value)
                library.nvrtcGetPTX(program, ptx)
                _keep(ptx.value.decode())
            return status

        library.nvrtcCompileProgram = compile_and_keep
        return library

    _utils._get_nvrtc_library = through_torch
    with suppress(ImportError):
        from cuda.bindings import nvrtc

        def through_bindings(program: Any, *args: Any, original: Any = nvrtc.nvrtcCompileProgram) -> Any:
            result = original(program, *args)
            ptx = b" " * nvrtc.nvrtcGetPTXSize(program)[1]
            if not result[0] and not nvrtc.nvrtcGetPTX(program, ptx)[0]:
                _keep(ptx.decode())
            return result

        nvrtc.nvrtcCompileProgram = through_bindings


def kept_ptx() -> list[str]:
    return [path.read_text(errors="replace") for path in sorted(_PTX_FOLDER.glob("*.ptx"))]


def describe_ptx(ptx: str, architecture: str, ptxas: str = "") -> list[Build]:
    """Describe each kernel in a PTX module with the resources that ptxas reports. The first also carries the PTX."""
    architecture = toolchain.ptx_architecture(ptx, architecture)
    Path("described.ptx").write_text(ptx)
    command = [ptxas or toolchain.ptxas(), "-v", f"-arch={architecture}", "described.ptx", "-o", "described.cubin"]
    report = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stderr
    usage = {found["name"]: found for found in _PTXAS_USAGE.finditer(report)}
    builds = []
    for name in re.findall(r"\.entry\s+([\w$]+)", ptx):
        build = Build(kernel=_demangled(name), options=architecture)
        if found := usage.get(name):
            build.registers, build.spilled_bytes = int(found["registers"]), int(found["spilled"])
            build.shared_bytes = int(found["shared"] or 0)
        builds.append(build)
    if builds:
        builds[0].ptx = source.strip_paths(re.split(r"\n\s*\.section\s+\.debug", ptx)[0]) + "\n"
    return builds


def describe_triton(compiled: Any) -> Build:
    metadata = compiled.metadata
    [build] = describe_ptx(compiled.asm["ptx"], f"sm_{metadata.target.arch}", toolchain.triton_ptxas())
    build.options += f", {metadata.num_warps} warps, {metadata.num_stages} stages"
    build.shared_bytes = metadata.shared  # Triton asks for it at launch, so ptxas does not see it.
    return build


def _keep(ptx: str) -> None:
    (_PTX_FOLDER / f"module-{len(list(_PTX_FOLDER.glob('*.ptx')))}.ptx").write_text(ptx.rstrip("\0"))


def _demangled(name: str) -> str:
    if not shutil.which("c++filt"):
        return name
    full = subprocess.run(["c++filt", "--no-params", name], capture_output=True, text=True, check=False).stdout
    return full.strip() or name
