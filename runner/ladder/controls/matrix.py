"""Runs an operator's controls on the widest envelope, for `headroom controls`."""

from dataclasses import replace

import torch

from kernels import cases, operators
from kernels.default_target import STAND_INS
from kernels.envelope import LAYOUTS, Envelope
from kernels.planner import Planner
from kernels.targets import ELEMENT_BYTES, TARGETS
from runner.correctness.oracle import Oracle
from runner.ladder.controls.trial import ControlTrial
from runner.results.controls import Cell

_ON_A_CPU = replace(cases.CPU, elements=2**21)


def try_operator(
    name: str, device: str, seed: int, envelope: Envelope | None = None, *, thorough: bool = True
) -> list[Cell]:
    envelope = envelope or Envelope(dtypes=tuple(ELEMENT_BYTES), layouts=LAYOUTS, hardware=("sm_90",))
    torch.set_num_threads(1)
    contract = operators.contract(name, envelope.variants)
    target = next(target for target in (*TARGETS.values(), *STAND_INS) if contract.spec.served(target))
    device = "cpu" if contract.spec.transport else device
    device_limits = _ON_A_CPU if device == "cpu" else cases.GPU
    planner = Planner(contract.spec, envelope, replace(target, dtype=envelope.dtypes[0]), device_limits, seed)
    return ControlTrial(planner, Oracle(contract, device, seed), thorough).cells()
