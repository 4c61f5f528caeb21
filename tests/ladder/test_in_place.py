"""Timing a kernel that overwrites its inputs."""

import torch

from kernels import operators
from kernels.cases import Case
from runner.benchmark.microbenchmark import CallTimer
from runner.child.repeated_call import RepeatedCall
from runner.correctness.checker import Checker
from runner.correctness.oracle import Oracle
from runner.sandbox.messages import CallOverhead
from tests.kernels import example

CASE = Case("timed", {"tokens": 8, "q_heads": 4, "kv_heads": 2, "head_dim": 64}, "float32")


def repeated_in_place(device):
    """Repeats RoPE in place on new values, and holds the last call to the reference. Gives each call's address of q."""
    oracle, addresses = Oracle(operators.contract("rope"), device, 1), set()

    def kernel(q, k, *table):
        addresses.add(q.data_ptr())
        return tuple(old.copy_(new) for old, new in zip((q, k), oracle.contract.plain(q, k, *table), strict=True))

    inputs = {name: each.clone() for name, each in oracle.inputs(CASE).items()}
    bench = RepeatedCall(kernel, oracle.spec, oracle.request(CASE)[0], inputs, calls=3, copies=1, device=device)
    assert bench.cost().is_in_place
    fresh = Case("fresh", CASE.dims, CASE.dtype)
    bench.refill(oracle.inputs(fresh))
    bench.repeat(2, calling=False)
    assert torch.equal(inputs["q"], oracle.inputs(fresh)["q"])
    bench.repeat(5)
    Checker(oracle, example("rope/c-in-place").manifest.envelope).check_values(fresh, bench.outputs)
    return addresses, inputs["q"].data_ptr()


def test_every_timed_call_gets_the_same_buffers_with_fresh_values_in_them():
    addresses, staged = repeated_in_place("cpu")
    assert addresses == {staged}


def test_the_time_for_writing_the_inputs_is_taken_off():
    class StagedCall:
        calls = 2

        def clock(self, count, calling=True):
            return count * (5.0 if calling else 3.0)

    timed = CallTimer(StagedCall(), repeats=4, cost=CallOverhead(is_in_place=True))
    timed.add_round()
    assert timed.seconds == [1.0]
