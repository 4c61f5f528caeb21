"""Describes this machine, and chooses the device on which a target's work runs."""

import platform
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch

from kernels.gpu_info import GpuInfo
from kernels.languages import LANGUAGES
from kernels.targets import CPU, Hardware, architectures_of
from runner.hardware import gpus
from runner.results.evidence import Environment
from runner.sandbox import confinement
from runner.system.errors import CannotJudge


@dataclass(frozen=True)
class Device:
    kind: str
    """The name by which a target asks for it."""
    name: str
    architecture: str


@cache
def gpu_info() -> GpuInfo | None:
    """Describe the GPU in use, if torch can use it, without initialising CUDA."""
    found = gpus.in_use() if torch.version.cuda else None  # First, as counting may make CUDA read what is visible.
    return found if found and torch.cuda.device_count() else None


def gpu() -> Device | None:
    found = gpu_info()
    return Device(found.kind, found.name, found.architecture) if found else None


@cache
def cpu() -> Device:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return Device(CPU.kind, model[1] if model else platform.machine(), platform.machine())


def device_for(hardware: Hardware, listed: Collection[str] = ()) -> Device:
    """Choose the GPU if its architecture is the target's, or is `listed` by the kernel's envelope.

    Otherwise choose the CPU. Collectives are always judged on the CPU.
    """
    found = gpu() if hardware.is_gpu and hardware.devices == 1 else None
    return found if found and {*architectures_of(found.architecture)} & {*hardware.architectures, *listed} else cpu()


def kinds() -> list[str]:
    """List the kinds of hardware whose jobs this machine can finish."""
    return [device.kind for device in (cpu(), gpu()) if device]


def languages() -> list[str]:
    """List the kernel languages that work here: the built-in ones, and each optional one that is installed."""
    return [name for name, language in LANGUAGES.items() if not language.package or find_spec(language.package)]


def environment(hardware: Hardware, listed: Collection[str] = ()) -> Environment:
    device = device_for(hardware, listed)
    found = versions() | ({} if device == cpu() else {"driver": gpus.driver_version()})
    return Environment(hardware=device.kind, device=device.name, confinement=confinement.describe(), versions=found)


def require(hardware: Hardware, environment: Environment, to: str) -> None:
    """Raise CannotJudge unless the work is done on the hardware that the target asks for."""
    if environment.hardware != hardware.kind:
        here = f"this one has {found.label}" if (found := gpu_info()) else "this one has no GPU"
        raise CannotJudge(f"Waits for a GPU runner with the target's GPU, {hardware.label}, to {to}: {here}.")


def device_of(environment: Environment) -> str:
    """Return torch's name for the device on which this evidence was gathered."""
    return "cpu" if environment.hardware == CPU.kind else "cuda"


def versions() -> dict[str, str]:
    packages = ["torch", "transformers", *(["triton"] if platform.system() == "Linux" else [])]
    return {"python": platform.python_version()} | {package: version(package) for package in packages}
