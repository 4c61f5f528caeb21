"""Writes the commands that compile and link a recipe with this machine's compilers, torch and libraries."""

import os
import re
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import torch

from .recipe import CompileError, Recipe, Unit

# No fast-math flag: it would let the compiler assume away the values that `numerics` tries.
C_FLAGS = ("-O3", "-march=native", "-fno-math-errno", "-fopenmp", "-shared", "-fPIC")
NVCC_FLAGS = ("-O3", "--expt-relaxed-constexpr", "--expt-extended-lambda", "-lineinfo")

_TORCH = Path(torch.__file__).parent
_CHOOSES_ARCHITECTURE = re.compile(r"(?:-gencode|--generate-code|-arch|--gpu-architecture)\b|(?:arch=)?(?:compute|sm)_")


@dataclass(frozen=True)
class Toolchain:
    recipe: Recipe
    architecture: str
    """The GPU's architecture, or "" for a CPU."""
    prefix: str
    code: str
    """All of the kernel's C++ and CUDA."""

    def compile_command(self, unit: Unit, folder: Path, generated: Path) -> list[str]:
        """Return the command without its output. `generated` holds the headers that the build supplies."""
        flags = [flag for flag in unit.flags if not _CHOOSES_ARCHITECTURE.match(flag)]
        if not any(flag.lstrip("-").startswith("std") for flag in flags):
            flags.insert(0, "-std=c++20" if self.recipe.has_torch and torch.__version__ >= "2.12" else "-std=c++17")
        flags += [f"-I{folder / each}" for each in unit.include]
        flags += [f"-I{generated}", *self._binding_flags(), *(cutlass_flags() if self.architecture else ())]
        # The prefix in __FILE__ marks an operator as this kernel's. Two kernels must not share a template's statics.
        host = ["-fPIC", "-fno-gnu-unique", f"-fmacro-prefix-map={folder}=/{self.prefix}"]
        if self.architecture:
            host += [f"-idirafter{each}" for each in (*_package_folders("nvidia", "*/include"), generated / "last")]
        if unit.name.endswith(".cu"):
            target = gencode(unit.architecture or self._device_architecture)
            return ["nvcc", *NVCC_FLAGS, target, *(f"-Xcompiler={each}" for each in host), *flags]
        toolkit = [f"-isystem{each}" for each in _toolkit_folders()] if self.architecture else ["-fopenmp"]
        return [os.environ.get("CXX", "c++"), "-O3", *host, *flags, *toolkit]

    def link_command(self) -> list[str]:
        """Return the command without its objects and output, which go after its first word."""
        folders, libraries = list[Path](), list[str]()
        if self.recipe.has_torch:
            folders.append(_TORCH / "lib")
            libraries += ["c10", "torch", "torch_cpu", "torch_python"]
            libraries += ["c10_cuda", "torch_cuda"] if self.architecture else []
        if self.recipe.has_tvm_ffi:
            folders.append(Path(import_module("tvm_ffi.libinfo").find_libtvm_ffi()).parent)
            libraries.append("tvm_ffi")
        linker = ["nvcc", gencode(self._device_architecture)] if self.architecture else [os.environ.get("CXX", "c++")]
        options = ["-Bsymbolic-functions", *(f"-rpath={each}" for each in folders)]
        return [
            *(*linker, "-shared", "-lgomp"),
            *(word for each in options for word in ("-Xlinker", each)),
            *(f"-L{each}" for each in folders),
            *(f"-l{each}" for each in libraries),
        ]

    @property
    def _device_architecture(self) -> str:
        """An extension is built for one device, so it may use all that this has. Without that, wgmma traps."""
        is_bound = self.recipe.has_torch or self.recipe.has_tvm_ffi
        has_more = is_bound and self.architecture[-1].isdigit() and int(self.architecture[3:]) >= 90
        return self.architecture + "a" * has_more

    def _binding_flags(self) -> list[str]:
        flags, folders = [], list[Path | str]()
        if self.recipe.has_torch:
            folders += [_TORCH / "include", _TORCH / "include/torch/csrc/api/include", sysconfig.get_path("include")]
            flags += [
                f"-DTORCH_EXTENSION_NAME={self.prefix}{self.recipe.module.rpartition('.')[2]}",
                f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
                "-DTORCH_API_INCLUDE_EXTENSION_H",
            ]
            if re.search(r"\b(?:class|enum)_\s*<", self.code):  # pybind11 takes a type once for each of these names.
                flags.append(f'-DPYBIND11_COMPILER_TYPE="_{self.prefix}"')
            if self.architecture:  # A torch for CPUs has the headers for CUDA, but not the one that CMake writes.
                flags += ["-DUSE_CUDA=1", *["-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"] * (not torch.version.cuda)]
        if self.recipe.has_tvm_ffi:
            where = import_module("tvm_ffi.libinfo")
            folders += [where.find_include_path(), where.find_dlpack_include_path()]
        return [*flags, *(word for each in folders for word in ("-isystem", str(each)))]


def gencode(architecture: str) -> str:
    return f"-gencode=arch=compute_{architecture[3:]},code={architecture}"


def cutlass_flags() -> list[str]:
    """Return the flags that give a compiler CUTLASS's headers, if the package nvidia-cutlass is installed."""
    parts = ("source/include", "source/tools/util/include")
    return [f"-I{folder}" for part in parts for folder in _package_folders("cutlass_library", part)]


def ptx_architecture(ptx: str, default: str) -> str:
    """Return the architecture to assemble for. PTX that targets one like sm_90a assembles for no other."""
    return f"{default.removesuffix('a')}a" if re.search(r"^\s*\.target\s+sm_\d+a", ptx, re.MULTILINE) else default


def ptxas() -> str:
    return shutil.which("ptxas") or triton_ptxas()


def triton_ptxas() -> str:
    from triton.backends.nvidia.compiler import get_ptxas

    return str(get_ptxas(90).path)


def run(folder: Path, *command: str) -> str:
    """Run a compiler and return what it printed, or raise CompileError with its first error on the first line."""
    # What the ladder adds there for builds that an entry starts would mix up the files of units with one name.
    variables = {name: value for name, value in os.environ.items() if name != "NVCC_APPEND_FLAGS"}
    done = subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        ended = f"the compiler ended with exit status {done.returncode}"
        first = next((line for line in done.stderr.splitlines() if re.search(r"\b(error|fatal)\b", line)), ended)
        raise CompileError(f"{first}\n\n{done.stderr}")
    return done.stderr


def _package_folders(package: str, pattern: str) -> list[Path]:
    found = find_spec(package)
    folders = (found and found.submodule_search_locations) or []
    return sorted(path for folder in folders for path in Path(folder).glob(pattern))


@cache
def _toolkit_folders() -> list[str]:
    """Ask nvcc where its headers are, since the nvcc on the PATH may be a script that lies elsewhere."""
    settings = re.findall(r"^#\$ \w*INCLUDES=(.*)", run(Path("/"), "nvcc", "--dryrun", "-c", "any.cu"), re.MULTILINE)
    return re.findall(r'"(?:-I)?(/[^"]+)"', " ".join(settings))
