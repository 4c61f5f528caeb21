"""Lists the host's GPUs with nvidia-smi, because a process that has initialised CUDA cannot fork.

Each runner reserves one GPU for itself, and hides the others from CUDA.
"""

import errno
import os
import re
import shutil
import socket
import subprocess

import psutil

from kernels.gpu_info import GpuInfo

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_locks: list[socket.socket] = []


class NoGpu(Exception):
    """The requested GPU is missing or reserved. If none was requested, all are reserved."""


def take(wanted: str | None) -> None:
    """Reserve a GPU by its index or UUID, or else the first free one. Call this before CUDA is initialised."""
    gpus = _uuids_by_index()
    if wanted is not None and wanted not in (*gpus, *gpus.values()):
        raise NoGpu(f"There is no GPU {wanted}. nvidia-smi lists {', '.join(gpus) or 'none'}.")
    allowed = os.environ.get(_VISIBLE, ",".join(gpus)) if wanted is None else wanted
    names = [name.strip() for name in allowed.split(",")] if gpus else []
    # CUDA may number the GPUs otherwise than nvidia-smi does. A UUID means the same to both.
    uuids = [uuid for uuid in (_uuid(name, gpus) for name in names) if uuid]
    mine = next(filter(_lock, uuids), "")
    if gpus:
        os.environ[_VISIBLE] = mine
    if uuids and not mine:
        raise NoGpu(f"Another runner on this host has GPU {' and '.join(names)}.")


def hide() -> None:
    os.environ[_VISIBLE] = ""


def in_use() -> GpuInfo | None:
    """Describe the GPU that CUDA will use. CUDA orders mixed GPUs in its own way, so that one is pinned by UUID."""
    numbers = _uuids_by_index()
    gpus = {uuid: _describe(*facts) for uuid, *facts in _query("uuid", "name", "compute_cap", "memory.total")}
    first = os.environ.get(_VISIBLE, next(iter(numbers), "")).split(",")[0].strip()
    uuid = _uuid(first, numbers)
    if uuid.startswith("MIG-"):
        return _mig_instance(uuid, gpus)
    if uuid in gpus and len(set(gpus.values())) > 1:
        os.environ[_VISIBLE] = uuid
    return gpus.get(uuid)


def _describe(name: str, capability: str, mebibytes: str) -> GpuInfo:
    """Build a GpuInfo from nvidia-smi's fields. A GPU that shares the host's memory reports none of its own."""
    memory = int(mebibytes) * 2**20 if mebibytes.isdecimal() else psutil.virtual_memory().total
    return GpuInfo(name=name, architecture=f"sm_{capability.replace('.', '')}", memory_bytes=memory)


def _mig_instance(uuid: str, gpus: dict[str, GpuInfo]) -> GpuInfo | None:
    """Describe a MIG instance. Its name includes its profile, so that its timings never count as the whole GPU's."""
    whole = None
    for line in _nvidia_smi("-L"):
        whole = next((gpu for its, gpu in gpus.items() if its in line), whole)
        if whole and uuid in line and (profile := re.search(r"MIG \S*?(\d+)gb\S*", line)):
            name, memory = f"{whole.name} {profile[0]}", int(profile[1]) * 10**9
            return GpuInfo(name=name, architecture=whole.architecture, memory_bytes=memory)
    return None


def _uuids_by_index() -> dict[str, str]:
    return {row[0]: row[1] for row in _query("index", "uuid")}


def _query(*fields: str) -> list[list[str]]:
    rows = [
        line.split(", ") for line in _nvidia_smi(f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits")
    ]
    return [row for row in rows if len(row) == len(fields)]


def _nvidia_smi(*arguments: str) -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    answer = subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True, check=False)
    return answer.stdout.splitlines() if answer.returncode == 0 else []


def _uuid(name: str, gpus: dict[str, str]) -> str:
    """Resolve an entry of CUDA_VISIBLE_DEVICES: an index, the start of a UUID, or a MIG instance."""
    if name.startswith(("GPU-", "MIG-")):
        return next((uuid for uuid in gpus.values() if uuid.startswith(name)), name)
    return gpus.get(name, "")


def _lock(uuid: str) -> bool:
    """Lock a GPU with an abstract socket. All users share that namespace, and the lock ends with its process."""
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0headroom/{uuid}")
    except OSError as error:
        lock.close()
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    _locks.append(lock)
    return True
