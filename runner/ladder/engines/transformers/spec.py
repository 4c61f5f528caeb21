"""Declares transformers to the ladder and the survey."""

from runner.ladder.engines import EngineSpec
from runner.ladder.engines.transformers import integration, microbenchmark, survey
from runner.ladder.engines.transformers.context import TransformersRun

ENGINE = EngineSpec(
    run=TransformersRun,
    rungs={"microbenchmark": microbenchmark.evaluate, "integration": integration.evaluate},
    survey=survey.measure,
)
