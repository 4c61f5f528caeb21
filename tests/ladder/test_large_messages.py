"""A large tensor follows its message in pieces."""

import io

import pytest
import torch

from runner.child.memory import bits
from runner.sandbox import messages


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(messages, "LARGE_BYTES", 100)
    monkeypatch.setattr(messages, "_PIECE_BYTES", 64)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float8_e4m3fn, torch.int32, torch.bool])
def test_it_arrives_bit_for_bit_beside_small_ones(dtype):
    large = (9 * torch.randn(7, 31)).to(dtype)
    sent = {"large": large, "small": torch.ones(3), "transposed": large.T}
    assert max(map(len, list(messages.pieces({}, sent))[1:])) == 64
    body, tensors = messages.loads(messages.encode({"result": 1}, sent))
    assert (body, tensors.keys()) == ({"result": 1}, sent.keys())
    assert all(tensors[name].dtype == each.dtype for name, each in sent.items())
    assert all(torch.equal(bits(tensors[name]), bits(each)) for name, each in sent.items())


@pytest.mark.parametrize("listed", [["float32", [2**40, 2**40]], ["float32", [-1, -8]], ["float32", [501]], "x"])
def test_a_reply_past_the_limit_is_refused_before_it_is_read(listed):
    with pytest.raises(ValueError, match=r"too large|validation error"):
        messages.decode(io.BytesIO(messages.encode({"large": {"0": listed}})).read, 2000)
