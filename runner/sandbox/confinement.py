"""Builds the bubblewrap command line and the environment that confine a child process."""

import os
import shutil
import site
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from runner.sandbox import obstacles
from runner.system.home import home

CODE = Path(__file__).resolve().parents[2]
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/sys", "/etc/alternatives", "/etc/ld.so.cache")
_INHERITED = ("LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_VISIBLE_DEVICES", "CC", "OPENBLAS_CORETYPE")
_ISOLATE = ("bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev")


@cache
def obstacle() -> obstacles.Obstacle | None:
    """Try bubblewrap, and return what keeps it from working here, if anything does."""
    if not shutil.which("bwrap"):
        return obstacles.not_installed()
    trial = [*_ISOLATE, *_bind("--ro-bind-try", _SYSTEM), "true"]
    try:
        done = subprocess.run(trial, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        return obstacles.explain(str(error))
    said = " ".join(done.stderr.split()) or f"exit status {done.returncode}"
    return obstacles.explain(said) if done.returncode else None


def has_bubblewrap() -> bool:
    return obstacle() is None


def describe() -> str:
    """Describe the confinement that is in force, for the evidence."""
    limits = "limits on time, memory, processes, files and output"
    if has_bubblewrap():
        return f"bubblewrap (no network, no other files or processes), with {limits}"
    return f"{limits} only: without bubblewrap the kernel could reach this user's files and the network"


def cuda_toolkit() -> Path | None:
    """Return the CUDA toolkit's folder, or None if there is none."""
    nvcc = shutil.which("nvcc")
    places = [os.environ.get("CUDA_HOME"), nvcc and Path(nvcc).resolve().parent.parent, "/usr/local/cuda"]
    return next((Path(place).resolve() for place in places if place and Path(place, "bin/ptxas").exists()), None)


def search_path() -> str:
    """Return a child's PATH: this interpreter's folder, then the CUDA toolkit's, then the runner's own PATH."""
    cuda = cuda_toolkit()
    folders = [Path(sys.executable).parent, cuda and cuda / "bin", os.environ.get("PATH")]
    return os.pathsep.join(str(folder) for folder in folders if folder)


def confine(
    command: list[str], scratch: Path, *, gpu: bool, readable: Iterable[Path] = (), cache: Path | None = None
) -> list[str]:
    """Wrap a command so that it sees the system, Python and our code, and can write only to `scratch` and `cache`."""
    if not has_bubblewrap():
        return command
    visible = [*map(Path, _SYSTEM), Path(sys.prefix), Path(sys.base_prefix), *_packages(), *readable]
    visible += [CODE / "kernels", CODE / "runner", *filter(None, [cuda_toolkit()])]
    state_is_visible = home().exists() and any(home().is_relative_to(path.resolve()) for path in visible)
    return [
        *_ISOLATE,
        *("--bind", str(scratch / "tmp"), "/tmp"),
        *_bind("--ro-bind-try", visible),
        *(("--tmpfs", str(home())) if state_is_visible else ()),
        *_bind("--dev-bind", Path("/dev").glob("nvidia*") if gpu else ()),
        *_bind("--bind", filter(None, [scratch, cache])),
        *("--setenv", "HEADROOM_CONFINED", "1"),
        *("--remount-ro", "/", "--chdir", str(scratch)),
        *command,
    ]


def environment(scratch: Path, *, gpu: bool, cache: Path | None = None) -> dict[str, str]:
    """Build a child's environment from an allowlist, so that no token or broker URL can reach it."""
    return {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
        "PATH": search_path(),
        "TRITON_CACHE_DIR": str((cache or scratch) / "triton"),
        "TORCH_EXTENSIONS_DIR": str((cache or scratch) / "extensions"),
        "TILELANG_CACHE_DIR": str((cache or scratch) / "tilelang"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "HOME": str(scratch),
        "TMPDIR": str(scratch / "tmp"),
        "USER": "kernel",
        "LANG": "C.UTF-8",
        "PYTHONPATH": os.pathsep.join(map(str, [CODE, *_packages()])),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONFAULTHANDLER": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONUNBUFFERED": "1",
        "HF_HUB_OFFLINE": "1",
        # One thread for every arm: timings then do not depend on how many cores happen to be idle.
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        **({} if gpu else {"CUDA_VISIBLE_DEVICES": ""}),
    }


def _packages() -> list[Path]:
    """Return the folders that this interpreter imports installed packages from."""
    named = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *site.getsitepackages(), site.getusersitepackages()]
    paths = [Path(name).resolve() for name in named if name in sys.path and name]
    return [path for path in paths if not CODE.is_relative_to(path) or path.name.endswith("-packages")]


def _bind(option: str, paths: Iterable[Path | str]) -> list[str]:
    return [word for path in paths for word in (option, str(path), str(path))]
