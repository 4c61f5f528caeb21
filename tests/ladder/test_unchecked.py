"""A run that compares no value is no success, and a package that the machine lacks is no rejection."""

import json
import signal

import pytest

from runner import cli
from runner.cli import verify as command
from runner.hardware import machine
from runner.results.evidence import Status
from runner.results.unchecked import why_unchecked
from runner.sandbox.packages import missing_package
from tests.evidence import record
from tests.kernels import example, run_rungs, stopped_at, wrapped
from tests.ladder.test_findings import FUSION, SUPPLIED

C = "rms_norm/c"
BFLOAT16 = ('["bfloat16", "float16", "float32"]', '["bfloat16"]')
LAZY = "def entry(x, *a):\n    if {}:\n        {}\n    return right(x, *a)"

without_a_gpu = pytest.mark.skipif(machine.gpu() is not None, reason="a GPU would check it")


@pytest.fixture
def verify(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HEADROOM_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def verify(kernel, through="parity"):
        kernel.write(tmp_path / "kernel")
        status = cli.main("headroom", ["verify", str(tmp_path / "kernel"), "--json", "--through", through])
        printed = capsys.readouterr()
        answer = json.loads(printed.out)
        assert ("Nothing was checked." in printed.err) == bool(answer["unchecked"]) == (status == 4)
        return status, answer

    return verify


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        pytest.param(example("silu_mul/ptx"), "Waits for a GPU runner", marks=without_a_gpu),
        pytest.param(example("rms_norm/triton", BFLOAT16), "in bfloat16", marks=[without_a_gpu, pytest.mark.slow]),
        (example(C, *SUPPLIED, files={"chain.py": FUSION.replace("return x *", "return 1 / 0 *")}), "ZeroDivision"),
        (wrapped(C, "import absent_package"), "absent_package is missing. Install"),
        (wrapped(C, LAZY.format(True, "from absent_package.ops import f")), "absent_package is missing"),
        (wrapped(C, "import subprocess\nsubprocess.run(['absent-tool'])"), "absent-tool is missing"),
        (example(C, files={"more.c": "#include <absent/library.h>\n"}), "absent/library.h is missing"),
        (
            example(C, *SUPPLIED, files={"chain.py": FUSION.replace("    return x *", "    import absent\n    x *")}),
            "absent is missing",
        ),
    ],
    ids=[
        "no GPU",
        "bfloat16",
        "no answer",
        "an import",
        "a lazy import",
        "a program",
        "a header",
        "the reference's import",
    ],
)
def test_verify_exits_with_4_and_says_why(verify, kernel, words):
    status, answer = verify(kernel, "numerics")
    assert (status, answer["verdict"]) == (4, "incomplete")
    assert words in answer["unchecked"]


@without_a_gpu
def test_asking_for_less_than_parity_is_a_success(verify):
    assert verify(example("silu_mul/ptx"), "dispatch")[0] == 0


def test_one_compared_value_is_enough_even_in_a_rung_that_was_skipped():
    skipped = {rung: record(rung, Status.SKIPPED) for rung in ("parity", "boundaries")}
    assert why_unchecked(skipped)
    assert not why_unchecked(skipped | {"boundaries": record("boundaries", Status.SKIPPED, compared=1)})


def test_a_ladder_that_cannot_start_is_invalid(verify, monkeypatch):
    monkeypatch.setattr(command, "_run_ladder", lambda *_: __import__("a_broken_torch"))
    status, answer = verify(example(C))
    assert (status, answer["verdict"], "a_broken_torch" in answer["rungs"][0]["summary"]) == (3, "invalid", True)


def test_a_missing_package_is_no_success_for_a_build_alone(verify):
    assert verify(wrapped(C, "import absent_package"), "build")[0] == 3


@pytest.mark.parametrize(("line", "status"), [("import absent_package", 3), ("raise ImportError('skip me')", 1)])
def test_an_import_error_gets_no_case_skipped(verify, line, status):
    found, answer = verify(wrapped(C, LAZY.format("x.shape[-1] == 1", line)), "determinism")
    statuses = {rung["name"]: rung["status"] for rung in answer["rungs"]}
    assert (found, statuses["parity"], statuses["determinism"]) == (status, "pass", "skipped")


@pytest.mark.parametrize(
    "code",
    [
        "from .helper import width",
        "try:\n    from .helper import width\nexcept ImportError:\n    from helper import width",
        "import width",
        "open('tuning.json')",
        "from torch.no_such_part import f",
        "print('ModuleNotFoundError: No module named x')\nos.abort()",
    ],
    ids=["a relative import", "both ways", "in another folder", "a file", "a wrong name", "only printed"],
)
def test_the_authors_own_mistake_is_still_a_rejection(code):
    kernel = wrapped(C, code)
    kernel = type(kernel)({**kernel.files, "sizes/width.py": ""})
    assert stopped_at(run_rungs(kernel)).status is Status.FAIL


@pytest.mark.parametrize(
    ("report", "source", "name"),
    [
        ("ModuleNotFoundError: No module named 'cuda.core'", "", "cuda.core"),
        ("ModuleNotFoundError: No module named 'absent'\n\nRuntimeError: install it", "", "absent"),
        ("ImportError: please install absent-package", "try:\n    import absent_package", "absent_package"),
        ("ImportError: this needs a later torch", "import torch", ""),
        ("ImportError: cannot import name 'f' from 'engine'", "from engine import f", ""),
        ("ImportError: libabsent.so.1: cannot open shared object file", "", "libabsent.so.1"),
        ("a.cu:1:10: fatal error: cute/tensor.hpp: No such file or directory", "", "cute/tensor.hpp"),
        ('a.cu(1): catastrophic error: cannot open source file "cub/cub.cuh"', "", "cub/cub.cuh"),
        ("a.c:1:10: fatal error: mine.h: No such file or directory", '#include "mine.h"', ""),
        ("ERROR Failed to import Triton kernels. Error: No module named 'triton_kernels'", "", ""),
    ],
)
def test_what_is_missing_is_read_from_the_error(report, source, name):
    assert missing_package(report, {"kernel.py": source}) == name
