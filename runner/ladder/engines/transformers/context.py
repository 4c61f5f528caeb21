"""A run whose timed rungs serve the model with transformers."""

from contextlib import suppress

from runner.benchmark.sides import Sides
from runner.ladder.context import LadderRun
from runner.ladder.engines.transformers.arms import Arms
from runner.system.errors import CannotJudge, InfrastructureError
from runner.system.once import once


class TransformersRun(LadderRun):
    def prestart_engines(self) -> None:
        with suppress(CannotJudge, InfrastructureError):
            self.start_arms()

    def start_sides(self) -> Sides:
        arms = self.start_arms()
        return Sides(arms.open_head(), arms.open_candidate(), arms.load_teacher, arms.description, arms.engine)

    @once
    def start_arms(self) -> Arms:
        self.require_an_engine()
        return Arms(self.head_or_first, self.submission, self.children, self.progress)
