"""Compiles a recipe once for all the processes that share torch's folder of extensions."""

import fcntl
import hashlib
import json
import os
import platform
import re
import shutil
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from .recipe import LIBRARY, Unit
from .toolchain import Toolchain, run

_MOST_COMPILERS = 3
"""One that reads torch's headers takes up to 2.5 GiB, and a sandbox has 8."""
_HANDLES = {
    "cublas_v2.h": ("cublasHandle_t", "cublasStatus_t"),
    "cublasLt.h": ("cublasLtHandle_t",),
    "cusparse.h": ("cusparseHandle_t", "cusparseStatus_t"),
    "cusolverDn.h": ("cusolverDnHandle_t",),
    "cusolver_common.h": ("cusolverStatus_t",),
}
"""The types that torch's CUDAContext.h takes from libraries which a small toolkit lacks, and a kernel seldom uses."""
_PARTS = ("CUDNN", "CUSPARSELT", "HIPSPARSELT", "ROCM", "MAGMA")
"""The switches in CUDAConfig.h, which a torch for CPUs lacks."""


def compiled(toolchain: Toolchain, folder: Path, *, links: bool) -> Path:
    """Return the folder that holds each unit's PTX and, with `links`, the library."""
    output = _cache(folder) / f"{toolchain.prefix}{_key(toolchain, links=links)}"
    output.mkdir(exist_ok=True)
    with (output / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (output / "done").exists():
            _compile(toolchain, folder, output, links=links)
            (output / "done").touch()
    return output


def _cache(folder: Path) -> Path:
    try:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "torch_extensions")
        cache = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or usual).resolve()
        cache.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # A server's home may be missing or read-only.
        return folder.parent
    return cache if os.access(cache, os.W_OK) else folder.parent


def _key(toolchain: Toolchain, *, links: bool) -> str:
    """Hash what decides the result apart from the source, which the prefix stands for. Machines may share a home."""
    commands = [toolchain.compile_command(unit, Path("/source"), Path("/build")) for unit in toolchain.recipe.units]
    host = platform.node() if "=native" in str(commands) else ""
    facts = [commands, toolchain.link_command(), links, torch.__version__, sysconfig.get_config_var("SOABI"), host]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:12]


def _compile(toolchain: Toolchain, folder: Path, output: Path, *, links: bool) -> None:
    work = output / "work"
    shutil.rmtree(work, ignore_errors=True)
    _write_headers(toolchain, work / "include")

    def compile_unit(number: int, unit: Unit) -> str:
        (kept := work / str(number)).mkdir()
        keeping = ["--keep", f"--keep-dir={kept}"] * unit.name.endswith(".cu")
        command = toolchain.compile_command(unit, folder, work / "include")
        run(folder, *command, *keeping, "-c", str(folder / unit.name), "-o", f"{kept}.o")
        for ptx in kept.glob("*.ptx"):
            ptx.replace(output / f"{number:04}.ptx")
        shutil.rmtree(kept)
        return f"{kept}.o"

    units, pool = toolchain.recipe.units, ThreadPoolExecutor(min(_MOST_COMPILERS, os.cpu_count() or 1))
    try:
        objects = list(pool.map(compile_unit, range(len(units)), units))
        if links:
            linker, *options = toolchain.link_command()
            run(folder, linker, *objects, *options, "-o", str(output / LIBRARY))
    finally:
        pool.shutdown(cancel_futures=True)
        shutil.rmtree(work, ignore_errors=True)


def _write_headers(toolchain: Toolchain, include: Path) -> None:
    """Write the recipe's headers. Those in `last` are found only where this machine has none of their name."""
    (include / "last/ATen/cuda").mkdir(parents=True)
    (include / "last/ATen/cuda/CUDAConfig.h").write_text("".join(f"#define AT_{each}_ENABLED() 0\n" for each in _PARTS))
    for name, text in toolchain.recipe.headers:
        (include / name).write_text(text)
    for name, types in _HANDLES.items():
        if re.split(r"[^a-z]", name)[0] not in toolchain.code:  # Code that uses the library needs its real header.
            (include / "last" / name).write_text("".join(f"typedef struct {each}_ *{each};\n" for each in types))
