"""Run by vLLM's Python: checks the `[[contracts]]` that need no GPU on stock vLLM, and prints each one's operator."""

import sys
import tomllib
from pathlib import Path

import torch

from kernels import cases, operators
from kernels.envelope import Envelope
from kernels.planner import Planner
from kernels.targets import TARGETS
from runner.correctness.checker import Checker
from runner.correctness.oracle import Oracle


def check(table):
    envelope, code = Envelope(**table["envelope"], hardware=["cpu"]), {}
    exec(table["code"], code)

    def call(*arguments):
        return code["call"](*(each.clone() if isinstance(each, torch.Tensor) else each for each in arguments))

    oracle = Oracle(operators.contract(table["operator"], envelope.variants), "cpu", 1)
    planned = Planner(oracle.spec, envelope, TARGETS["tiny-cpu"], cases.CPU, 1).boundaries({})
    inside = [case for case in planned if case.is_inside(envelope) and case.dtype == "float32" and not case.core]
    for case in inside[:8]:
        Checker(oracle, envelope).check_values(case, oracle.outputs(call, case))
    return len(inside[:8])


if __name__ == "__main__":
    tables = tomllib.loads(Path(sys.argv[1]).read_text())["contracts"]
    print(*(f"{table['operator']}:{check(table)}" for table in tables if not table.get("needs_gpu")))
