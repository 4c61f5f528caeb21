"""The tuned sampler among ties, which the checks leave open and a served model's tokens show."""

import os
import subprocess
import sys

import pytest

from kernels import operators

pytest.importorskip("triton")

DRAW = """
import sys, torch
from runner.child import interpreter
interpreter.prepare()
sys.path.insert(0, sys.argv[1])
from kernel import sampling

torch.manual_seed(0)
logits = (torch.randn(8192) - 30).repeat(8, 1)
logits[:, 10:300:30] = 1
for k, p in ((4, 1.0), (20, 0.35)):
    settings = torch.ones(8), torch.full([8], k, dtype=torch.int32), torch.full([8], p)
    print(sampling(logits, *settings, (torch.arange(8) + 0.5) / 8).tolist())
"""


def test_it_keeps_no_more_of_ten_tied_tokens_than_either_cut_asks_for():
    command = [sys.executable, "-B", "-c", DRAW, operators.examples("sampling")["tuned"]]
    drawn = subprocess.check_output(command, env=os.environ | {"TRITON_INTERPRET": "1"}, text=True)
    assert drawn.splitlines() == ["[10, 10, 40, 40, 70, 70, 100, 100]"] * 2
