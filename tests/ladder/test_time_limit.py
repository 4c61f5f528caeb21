"""A child's time limit counts the time that it is waited for."""

import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from kernels.targets import TARGETS
from runner.sandbox import process
from runner.sandbox.children import Children
from runner.system.errors import InfrastructureError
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
