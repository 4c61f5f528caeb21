"""What a runner tells the portal of itself."""

import platform
import re
import shutil
import subprocess

from runner.engine.patched import definition
from runner.engine.vllm import installation
from runner.hardware import machine
from runner.sandbox import confinement
from runner.worker import measuring
from runner.worker.protocol import ANY_TARGET, NVCC, TIMING, Offer, vllm_words


def offers() -> set[str]:
    """What it can judge, besides its hardware. `portal.jobs.routing` has the other side."""
    words = {f"language:{name}" for name in machine.languages() if name != "c" or _find("cc")}
    words |= {f"engine:{name}" for name in definition.offered()}
    if vllm := installation.added():
        words |= vllm_words(vllm.build.device)
    if _find("nvcc"):
        words.add(NVCC)
    return words


def describe(*, own_code_only: bool, checks_only: bool) -> Offer:
    card = machine.card()
    facts = {"host": platform.node(), "cpu": machine.cpu().name, **({"gpu": card.name} if card else {})}
    tools = {tool: _version(path) for tool in ("cc", "nvcc") if (path := _find(tool))}
    return Offer(
        hardware=machine.kinds(),
        own_code_only=own_code_only,
        knows_heads=True,
        offers=sorted({ANY_TARGET, *offers(), *[TIMING] * (not checks_only)}),
        machine=facts | machine.versions() | tools,
        card=measuring.measured(card) if card else None,
    )


def refreshed(offer: Offer) -> Offer:
    """With what is installed now, so that an engine that is added needs no restart."""
    kept = {ANY_TARGET, TIMING}.intersection(offer.offers or ())
    return offer.model_copy(update={"offers": sorted(offers() | kept)})


def _find(program: str) -> str | None:
    return shutil.which(program, path=confinement.search_path())


def _version(program: str) -> str:
    said = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
    return next(iter(re.findall(r"\d+\.\d+\.\d+", said)), "unknown")
