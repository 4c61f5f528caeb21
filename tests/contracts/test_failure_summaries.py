"""A failure's summary gives the author's line, the compiler's error or the wrong value."""

import pytest

from runner.results.evidence import Outcome, Status
from runner.system.errors import Failure, Rejection

BUILD = "The candidate's build ended with exit status 2."
SUMMARIES = {
    "a line that the problem names": (
        Failure(problem="CompileError: kernel.c:10: error: expected ‘;’", where="kernel.c:10: float sum = 0"),
        "CompileError: kernel.c:10: error: expected ‘;’",
    ),
    "a line of Python": (
        Failure(problem="ImportError: no name 'x'", where="kernel.py:4: from torch import x", case="plain"),
        "ImportError: no name 'x'. At kernel.py:4: from torch import x",
    ),
    "a wrong value": (
        Failure(
            problem="It differs.", where="y[1, 7]; 2 of 8 elements differ", expected="1 ± 0.1", got="2", case="odd"
        ),
        "It differs. y[1, 7] is 2, expected 1 ± 0.1, in the case odd.",
    ),
    "a wrong shape": (
        Failure(problem="Wrong shape.", where="y", expected="float32[2]", got="float32[1, 2]", case="odd"),
        "Wrong shape. Expected float32[2], and got float32[1, 2], in the case odd.",
    ),
    "a figure that the problem gives": (
        Failure(problem="It is slower: 0.9×.", expected="at least 1×", got="0.9×", case="8 concurrent"),
        "It is slower: 0.9×.",
    ),
    "a crash": (Failure(problem="It wrote past the end.", case="odd"), "It wrote past the end. In the case odd."),
    "gcc in a build's log": (
        Failure(
            problem=BUILD, detail="[1/2] cc\n/work/csrc/a.c:3:1: warning: unused\n/work/csrc/a.c:7:2: error: no x\n"
        ),
        f"{BUILD} a.c:7:2: error: no x",
    ),
    "nvcc in a build's log": (
        Failure(problem=BUILD, detail='csrc/norm.cu(12): error: identifier "x" is undefined\n1 error detected'),
        f'{BUILD} norm.cu(12): error: identifier "x" is undefined',
    ),
    "a traceback in a server's log": (
        Failure(
            problem="It ends: NameError", detail='  File "/a/main.py", line 1\n(Core pid=7)   File "/a/b.py", line 9'
        ),
        "It ends: NameError. At b.py:9",
    ),
}


@pytest.mark.parametrize(("failure", "summary"), SUMMARIES.values(), ids=SUMMARIES)
def test_new_and_older_evidence_give_the_specifics_once(failure, summary):
    new, older = (
        Outcome.rejected(Rejection(failure)),
        Outcome(status=Status.FAIL, summary=failure.problem, failure=failure),
    )
    assert new.summary == new.headline == older.headline == summary
    assert new.statement.rstrip(".") == failure.problem.rstrip(".")


def test_an_older_summary_is_shown_with_todays_word_for_the_baseline():
    older = Outcome(status=Status.PASS, summary="Slower than the head's, at the head size 64.")
    assert older.headline == "Slower than the baseline's, at the head size 64."
