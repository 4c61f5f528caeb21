"""What this machine is."""

import platform
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch

from kernels.languages import LANGUAGES
from kernels.targets import CPU, HARDWARE, Hardware
from runner.results.evidence import Environment
from runner.sandbox import confinement


@dataclass(frozen=True)
class Device:
    kind: str
    """One of the targets' hardware kinds, or "gpu" for a GPU that no target names."""
    name: str
    architecture: str


@cache
def gpu() -> Device | None:
    """Asks nvidia-smi, because a process that has touched CUDA cannot fork."""
    if torch.version.cuda is None or torch.cuda.device_count() == 0 or not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader"]
    cards = set(subprocess.run(query, capture_output=True, text=True, check=True).stdout.splitlines())
    name, capability = min(cards).rsplit(", ", 1)
    # With mixed cards it is unknown which one CUDA picks, and a timing must never name the wrong one.
    kinds = [kind for kind in HARDWARE if kind in re.split(r"\W", name.lower()) and len(cards) == 1]
    return Device(kinds[0] if kinds else "gpu", name, f"sm_{capability.replace('.', '')}")


@cache
def cpu() -> Device:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return Device(CPU.kind, model[1] if model else platform.machine(), platform.machine())


def device_for(hardware: Hardware) -> Device:
    """The GPU, if it runs code built for this hardware. Otherwise the CPU, where collectives are judged too."""
    card = gpu() if hardware.is_gpu and hardware.devices == 1 else None
    return card if card and card.architecture in hardware.architectures else cpu()


def kinds() -> list[str]:
    """The hardware kinds whose jobs this machine can finish."""
    return [kind for kind, hardware in HARDWARE.items() if device_for(hardware).kind == kind]


def languages() -> list[str]:
    """Those that this runner offers: Headroom's own, and each further one whose package is installed."""
    return [name for name, language in LANGUAGES.items() if not language.package or find_spec(language.package)]


def environment(hardware: Hardware) -> Environment:
    device = device_for(hardware)
    return Environment(
        hardware=device.kind, device=device.name, confinement=confinement.describe(), versions=versions()
    )


def device_of(environment: Environment) -> str:
    """As torch names it."""
    return "cpu" if environment.hardware == CPU.kind else "cuda"


def versions() -> dict[str, str]:
    packages = ["torch", "transformers", *(["triton"] if platform.system() == "Linux" else [])]
    return {"python": platform.python_version()} | {package: version(package) for package in packages}
