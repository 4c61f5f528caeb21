"""Describes what a gain was measured against: the engine and its version, the head, the GPU and the workload."""

from collections.abc import Mapping
from dataclasses import dataclass

from kernels.engine_flags import write_flags
from kernels.targets import ENGINES, TRANSFORMERS, Target
from runner.results.evidence import Engine, Evidence
from runner.results.ladder import Rung

FORMER_DECODER = "Headroom's former decoder"
OWN_BASE = "its own base"
NO_MANIFEST = "Nothing was timed, and there is no baseline: the manifest was refused."


@dataclass(frozen=True)
class Baseline:
    engine: str
    """The engine's name and version, and any libraries that it lacked. It is empty if no engine took part."""
    head: str
    """The head's name, or OWN_BASE."""
    sentence: str
    device: str = ""
    is_measured: bool = True

    @property
    def is_former_decoder(self) -> bool:
        return self.engine == FORMER_DECODER

    def __str__(self) -> str:
        return self.sentence


def baseline_of(by_rung: Mapping[Rung, Evidence], target: Target, head: str, installed: str = "") -> Baseline:
    """Describe the baseline of the last rung that was timed. If none was, describe the `installed` version."""
    records = (each for each in reversed(list(by_rung.values())) if each.is_timed)
    timed = next((each for each in records if each.workloads or each.operator_seconds), None)
    if timed is None:
        engine = engine_label(target, Engine(name=target.engine_name, version=installed))
        if not (target.has_engine or target.takes_patches):
            return Baseline("", head, f"Nothing was timed, and no engine serves {target.name}.", is_measured=False)
        setting = _setting(target, f"{_with_head(target, engine, head)}, on {target.hardware.label}")
        sentence = f"Nothing was timed. The baseline would be {setting}."
        return Baseline(engine, head, sentence, target.hardware.label, is_measured=False)
    device = timed.environment.device
    if not (timed.workloads or timed.share or timed.engine):
        sentence = f"Measured against the author's own reference, on {device}, in no engine."
        return Baseline("", timed.head, sentence, device)
    engine, found = engine_label(target, timed.engine), timed.engine
    how = f" ({found.settings})" if found and found.settings else ""
    is_former_decoder = found is None and had_former_decoder(target)
    server = _with_head(target, engine + how, timed.head, is_stock=not is_former_decoder)
    sentence = f"Measured against {_setting(target, f'{server}, on {device}')}."
    if is_former_decoder:
        sentence += " That decoder was plain PyTorch and nobody serves it, so this is no gain in vLLM or transformers."
    if found and found.missing:
        engine += f" without {' and '.join(found.missing)}"
        sentence += f" It lacked {' and '.join(found.missing)}, which a usual installation has."
    return Baseline(engine, OWN_BASE if target.is_own_base else timed.head, sentence, device)


def had_former_decoder(target: Target) -> bool:
    """Tell if a timing of this target that names no engine was served by the decoder that Headroom once had."""
    return target.engine_name == TRANSFORMERS and not target.takes_patches


def engine_label(target: Target, engine: Engine | None) -> str:
    """Name the engine that served a timing or a survey of this target."""
    if target.takes_patches:
        return f"{target.engine_label} at {target.commit[:12]}"
    if engine is None:
        return FORMER_DECODER if had_former_decoder(target) else f"{target.engine_label} of an unknown version"
    return f"{ENGINES.get(engine.name, engine.name)} {engine.version}".strip()


def _with_head(target: Target, engine: str, head: str, *, is_stock: bool = True) -> str:
    if target.is_own_base:
        return f"stock {engine}, the patch's own base"
    if head != target.first_head:
        return f"{engine} with the accepted {'patches' if target.takes_patches else 'kernels'} of {head}"
    return f"{'stock ' * is_stock}{engine} as {head}"


def _setting(target: Target, server: str) -> str:
    weights = "its real" if target.model.weights else "seeded random"
    if target.engine_flags and (target.seats_in_vllm or target.is_own_base):
        server += f", started with {write_flags(target.engine_flags)}"
    return f"{server}, serving {target.model_label} with {weights} weights{target.part_label}: {target.workload.label}"
