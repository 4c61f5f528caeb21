"""Finds out what this runner can do, for the portal to route jobs by."""

import platform
import re
import shutil
import subprocess

from runner.engine.installed import added_builds, installer
from runner.engine.patched import definition
from runner.hardware import machine
from runner.sandbox import confinement
from runner.sandbox.disk import full_disk
from runner.source import environments
from runner.worker import gpu_benchmark
from runner.worker.protocol import NVCC, TIMING, Capabilities, Claim, Offer, engine_tags, flag_tags

_COMPILERS = {"c": "cc", "cpp": "c++"}


def installed_tags() -> set[str]:
    """List the installed languages, tools and engines. `portal.jobs.routing` lists those that a job needs."""
    tags = {f"language:{name}" for name in machine.languages() if name not in _COMPILERS or _find(_COMPILERS[name])}
    tags |= {f"engine:{name}" for name in definition.usable_engines()}
    for name, build in added_builds().items():
        tags |= engine_tags(name, build.device) | flag_tags(installer(name).allowed_flags())
    tags |= {f"environment:{name}" for name in environments.defined()}
    if _find("nvcc"):
        tags.add(NVCC)
    return tags


def detect(*, own_code_only: bool, checks_only: bool) -> Capabilities:
    """Describe this machine, and measure its GPU if it has one."""
    gpu = machine.gpu_info()
    facts = {"host": platform.node(), "cpu": machine.cpu().name, **({"gpu": gpu.name} if gpu else {})}
    tools = {tool: _version(path) for tool in ("cc", "nvcc") if (path := _find(tool))}
    return Capabilities(
        hardware=machine.kinds(),
        own_code_only=own_code_only,
        tags=sorted(installed_tags() | (set() if checks_only else {TIMING})),
        machine=facts | machine.versions() | tools,
        gpu=gpu_benchmark.with_measurement(gpu) if gpu else None,
    )


def current(detected: Capabilities) -> Capabilities:
    """Bring a description up to date with the disk and with what is installed, so that neither needs a restart."""
    tags = sorted(installed_tags() | {TIMING}.intersection(detected.tags))
    return detected.model_copy(update={"tags": tags, "problem": full_disk()})


def make_claim(detected: Capabilities, offer: Offer, ticket: str) -> Claim:
    return Claim(**dict(current(detected)), offer=offer, ticket=ticket)


def _find(program: str) -> str | None:
    return shutil.which(program, path=confinement.search_path())


def _version(program: str) -> str:
    output = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
    return next(iter(re.findall(r"\d+\.\d+\.\d+", output)), "unknown")
