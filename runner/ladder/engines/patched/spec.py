"""Declares patched engines to the ladder. `serving` is the very function that judges a kernel."""

from functools import partial

from runner.ladder.engines import EngineSpec
from runner.ladder.engines.patched import contracts, rungs
from runner.ladder.engines.patched.context import PatchRun
from runner.ladder.rungs import RUNG_SPECS

ENGINE = EngineSpec(
    run=PatchRun,
    rungs={
        **{rung: partial(contracts.evaluate, rung) for rung, spec in RUNG_SPECS.items() if spec.needs_contract},
        "manifest": rungs.manifest,
        "build": rungs.build,
        "dispatch": rungs.dispatch,
        "parity": rungs.parity,
        "controls": rungs.controls,
        "microbenchmark": rungs.microbenchmark,
        "integration": rungs.integration,
    },
)
