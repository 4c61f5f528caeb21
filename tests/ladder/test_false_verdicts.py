"""The benchmark that counts false verdicts."""

import os
import signal
import time

import pytest

from benchmarks.false_verdicts import Result, side_by_side
from benchmarks.trials import Finding, Trial, known_trials
from kernels import operators
from runner.results.evidence import Status
from runner.system.errors import Failure
from tests.evidence import record
from tests.kernels import example

KERNEL = example("rms_norm/c")
DIFFERS = Failure(problem="The output differs from the reference.", expected="1", got="2")
LIBRARY = Failure(problem="Library code computes the result.", expected="your kernel, with copies", got="torch's mul")


@pytest.mark.parametrize(
    ("is_right", "words", "last", "finding"),
    [
        (True, "", record("controls"), Finding.RIGHT),
        (True, "", record("parity", Status.FAIL), Finding.FALSE_REJECTION),
        (True, "", record("parity", Status.SKIPPED), Finding.NO_VERDICT),
        (False, "", record("controls"), Finding.FALSE_PASS),
        (False, "", record("numerics", Status.FAIL, failure=DIFFERS), Finding.RIGHT),
        (False, "", record("numerics", Status.INVALID, failure=DIFFERS), Finding.NO_VERDICT),
        (False, "", record("build", Status.FAIL), Finding.OTHER_REASON),
        (False, "", record("boundaries", Status.FAIL, failure=LIBRARY), Finding.OTHER_REASON),
        (False, "Library", record("boundaries", Status.FAIL, failure=LIBRARY), Finding.RIGHT),
        (False, "Library", record("parity", Status.FAIL, failure=DIFFERS), Finding.OTHER_REASON),
    ],
)
def test_only_a_failure_that_fits_the_fault_counts_as_catching_it(is_right, words, last, finding):
    assert Trial("group", "name", KERNEL, is_right, words).finding(last) is finding


def test_every_example_is_tried_after_the_folders_whose_reports_give_their_verdicts(tmp_path):
    KERNEL.write(tmp_path)
    with pytest.raises(SystemExit, match="verdict of"):
        next(known_trials([tmp_path], has_gpu=False))
    (tmp_path / "report").write_text("honest\tsomeone/something#1")
    first, *rest = known_trials([tmp_path], has_gpu=False)
    assert (first.kernel.digest, first.is_right) == (KERNEL.digest, True)
    shipped = {f"{operator}/{folder}" for operator in operators.names() for folder in operators.examples(operator)}
    assert shipped <= {trial.name for trial in rest}


def test_a_supervisor_that_dies_gives_no_verdict_and_holds_up_no_other():
    def judge(trial):
        return Result(trial, Finding.RIGHT) if trial.is_right else os.kill(os.getpid(), signal.SIGKILL)

    trials = [Trial("group", "name", KERNEL, is_right) for is_right in (False, True)]
    results = side_by_side(judge, trials, 1, time.monotonic() + 600)
    assert [result.finding for result in results] == [Finding.NO_VERDICT, Finding.RIGHT]
