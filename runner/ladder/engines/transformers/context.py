"""A run whose timed rungs serve the model with transformers."""

from collections.abc import Sequence

from kernels.heads import Head
from kernels.traffic import EngineCapacity
from runner.benchmark.scenario import Side
from runner.benchmark.sides import Sides
from runner.ladder.context import LadderRun
from runner.ladder.engines.transformers.arms import Arms
from runner.system.once import once

_PROCESS_BYTES = {"cpu": 2**30, "cuda": 4 * 2**30}
_KEPT_FREE = 2
"""The teacher takes as much memory as an engine, and so do the head's engines with an operator removed."""


class TransformersRun(LadderRun):
    def prestart_engines(self) -> None:
        self.start_arms()

    def start_sides(self) -> Sides:
        return self.start_arms().open_sides()

    def end_sides(self) -> None:
        self.start_arms().end()

    def start_heads(self, heads: Sequence[Head]) -> list[Side]:
        return self.start_arms().start_heads(heads)

    @property
    def most_engines(self) -> int:
        target, model = self.target, self.target.model
        weights = (model.embedding_parameters + target.distinct_layers * model.layer_parameters) * target.element_bytes
        each = weights + EngineCapacity.of(target).tokens * target.token_bytes + _PROCESS_BYTES[self.device]
        return max(target.hardware.memory_bytes // each - _KEPT_FREE, 2)

    @once
    def start_arms(self) -> Arms:
        self.require_an_engine()
        return Arms(self.head_or_first, self.submission, self.children, self.progress, self.checks)
