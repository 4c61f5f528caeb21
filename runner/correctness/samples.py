"""Checks the sampled rows of a huge call against the reference of the small call that it was stretched from."""

import re
from collections.abc import Sequence
from random import Random

from torch import Tensor

from kernels.cases import Case
from kernels.stretch import Rows, Stretch
from runner.correctness.checker import Checker
from runner.correctness.oracle import Oracle
from runner.system.errors import WrongValues


def choose(oracle: Oracle, case: Case, seed: int) -> list[Rows]:
    """Choose the rows from the run's own seed, which no child is told."""
    return list(Stretch(oracle.spec, case, oracle.inputs(case)).samples(Random(f"sampled rows {seed} {case}")))


def check(checker: Checker, case: Case, samples: Sequence[Rows], outputs: Sequence[Tensor]) -> float:
    """Return the worst error as a fraction of the tolerance. `outputs` holds one sample after another."""
    count, used = len(checker.oracle.spec.outputs), 0.0
    for index, rows in enumerate(samples):
        try:
            used = max(used, checker.check_values(case, outputs[index * count : (index + 1) * count]))
        except WrongValues as wrong:
            element = _in_the_huge_call(checker.oracle, wrong.element, rows)
            update = {"where": f"{element}, among the sampled rows", "picture": ""}
            raise WrongValues(wrong.failure.model_copy(update=update), element) from None
    return used


def _in_the_huge_call(oracle: Oracle, element: str, rows: Rows) -> str:
    """Translate an element such as `y[3, 0]`. Any other quantity than an output has one row for each token."""
    name, _, indices = element.rpartition("[")
    dims = dict(zip(oracle.spec.outputs, oracle.spec.size_domain.outputs, strict=True)).get(name, ("tokens",))
    index = [int(each) for each in re.findall(r"\d+", indices)]
    moved = [rows[dim][at] if dim in rows else at for dim, at in zip(dims, index, strict=False)]
    return f"{name}{[*moved, *index[len(moved) :]]}"
