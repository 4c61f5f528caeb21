"""Declares vLLM to the ladder and the survey."""

from runner.ladder.engines import EngineSpec
from runner.ladder.engines.vllm import integration, microbenchmark, survey
from runner.ladder.engines.vllm.context import VllmRun

ENGINE = EngineSpec(
    run=VllmRun,
    rungs={"microbenchmark": microbenchmark.evaluate, "integration": integration.evaluate},
    survey=survey.measure,
)
