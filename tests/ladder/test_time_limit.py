"""A child's time limit counts the time that it is waited for."""

import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from kernels.submission import from_texts
from kernels.targets import TARGETS
from runner.sandbox import process
from runner.sandbox.children import Children
from runner.sandbox.limits import Limits
from runner.sandbox.messages import Mode
from runner.system.errors import InfrastructureError, Rejection
from tests.kernels import example


@pytest.fixture
def prepared_an_hour_ago(monkeypatch):
    with closing(Children("cpu")) as children:
        child = children.spawn("harness", compiles=True).prepare(example("rms_norm/c"), TARGETS["tiny-cpu"])
        later = SimpleNamespace(monotonic=lambda: time.monotonic() + 3600, sleep=time.sleep)
        monkeypatch.setattr(process, "time", later)
        yield child


def test_a_reply_that_is_read_after_the_limit_is_late(prepared_an_hour_ago):
    with pytest.raises(InfrastructureError, match="did not answer within 300 s"):
        prepared_an_hour_ago.receive()


def test_a_child_that_was_prepared_long_ago_still_loads(prepared_an_hour_ago):
    assert prepared_an_hour_ago.load().call("describe_builds").result[0]["kernel"] == "kernel.c"


BUILDS = """
import os, pathlib, time
for number in range({}):
    pathlib.Path(os.environ["TRITON_CACHE_DIR"], str(number)).mkdir(parents=True)
    time.sleep(0.1)
time.sleep({})
rms_norm = print
"""


def load_while_building(builds, then_sleeps):
    kernel = example("rms_norm/triton")
    kernel = from_texts((kernel.files | {"kernel.py": BUILDS.format(builds, then_sleeps)}).items())
    with closing(Children("cpu")) as children:
        child = children.spawn("harness", Mode.COMPILE, compiles=True, limits=Limits(seconds=1))
        return child.prepare(kernel, TARGETS["qwen3-0.6b-h100"]).load()


def test_an_autotuner_that_keeps_compiling_gets_more_time():
    assert load_while_building(25, 0).holds_submission


@pytest.mark.parametrize(("builds", "then_sleeps"), [(5, 8), pytest.param(10_000, 0, marks=pytest.mark.slow)])
def test_a_hang_after_compiling_and_compiling_for_ever_are_both_ended(builds, then_sleeps):
    with pytest.raises(Rejection, match="did not answer"):
        load_while_building(builds, then_sleeps)
