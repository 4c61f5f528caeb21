import json

import pytest

from kernels import imports, target_file
from runner import cli
from runner.correctness import custom_operator
from runner.results.evidence import Status
from tests import flashinfer_definitions, import_formats
from tests.import_formats import KERNELBENCH, KERNELBENCH_WITH_PARAMETERS, edited, flashinfer
from tests.kernels import run_rungs, stopped_at

pytestmark = pytest.mark.slow

WORKLOADS = [{"axes": {"Rows": rows}} for rows in (3, 20)]
SAMPLER = flashinfer(flashinfer_definitions.sampler(), sources={"main.py": flashinfer_definitions.SAMPLER_TRITON})
OLDER_SOURCES = {"main.py": import_formats.RETURNS_OUTPUTS, "rows.py": import_formats.ROWS_TRITON}


@pytest.mark.parametrize(
    ("files", "through"),
    [
        pytest.param(KERNELBENCH, "controls", id="KernelBench"),
        pytest.param(KERNELBENCH_WITH_PARAMETERS, "controls", id="KernelBench with parameters"),
        pytest.param(flashinfer(workloads=WORKLOADS), "controls", id="FlashInfer"),
        pytest.param(flashinfer(sources=OLDER_SOURCES, workloads=WORKLOADS), "parity", id="older FlashInfer"),
        pytest.param(SAMPLER, "controls", id="a sampler"),
    ],
)
def test_a_right_kernel_passes(files, through):
    evidence = run_rungs(imports.convert(files), through=through)
    assert stopped_at(evidence) is None
    assert evidence["parity"].status == evidence[through].status == Status.PASS


@pytest.mark.parametrize(
    ("files", "rungs"),
    [
        pytest.param(
            edited(KERNELBENCH, "tl.where(values < 0, values * slope, values)", "values"),
            ("parity", "boundaries", "numerics"),
            id="right only on the problem's inputs, in [0, 1)",
        ),
        pytest.param(
            edited(KERNELBENCH_WITH_PARAMETERS, " * tl.load(gamma + columns, inside)", ""),
            ("parity",),
            id="right only while the norm's weight is all ones",
        ),
        pytest.param(
            edited(KERNELBENCH_WITH_PARAMETERS, "(x, self.gamma", "(x * 1, self.gamma"),
            ("dispatch",),
            id="a library call",
        ),
        pytest.param(edited(flashinfer(workloads=WORKLOADS), ") / 96", ") / 128"), ("parity",), id="a padded mean"),
        pytest.param(edited(SAMPLER, "rank < k", "rank <= k"), ("parity",), id="a sampler that keeps one more"),
        pytest.param(edited(SAMPLER, "least[:, None], p, 0", "least[:, None], 1.0, 0"), ("parity",), id="even draws"),
        pytest.param(
            edited(SAMPLER, "uniform + rows", "uniform + 0 * rows"), ("parity",), id="one number for all rows"
        ),
    ],
)
def test_a_wrong_kernel_is_rejected(files, rungs):
    record = stopped_at(run_rungs(imports.convert(files), through=rungs[-1]))
    assert record is not None, "the kernel passed"
    assert record.status == Status.FAIL, record.failure
    assert record.rung in rungs, record.failure


def test_a_definition_is_judged_as_our_operator_on_the_target_that_it_brings(tmp_path, capsys):
    files = edited(edited(flashinfer(), "1e-6) * weight", "1e-5) * weight"), "1e-6) * scales", "1e-5) * scales")
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    out = tmp_path / "out"
    assert cli.main("headroom", ["import", *(str(tmp_path / name) for name in files), "--out", str(out)]) == 0
    assert "It is the operator rms_norm, for the target stand-in-rmsnorm-h96" in capsys.readouterr().out
    assert target_file.target_of((out / target_file.IN_SUBMISSION).read_text()).model.eps == 1e-5
    assert cli.main("headroom", ["verify", str(out), "--through", "controls", "--json", "--seed", "1"]) == 0
    rungs = {rung["name"]: rung for rung in json.loads(capsys.readouterr().out)["rungs"]}
    assert [rungs[name]["status"] for name in ("parity", "boundaries", "numerics", "controls")] == ["pass"] * 4
    assert "float64 reference" in rungs["parity"]["summary"]


@pytest.mark.parametrize("is_right", [True, False])
def test_a_shape_that_was_cut_down_is_checked_once_in_full(is_right, monkeypatch):
    for name, size in {"USUAL_ELEMENTS": 2**12, "_WHOLE_OUTPUT": 2**13, "_PIECE": 2**13}.items():
        monkeypatch.setattr(custom_operator, name, size)
    stop = "at < count" if is_right else "(at < count) & (at != 60000)"
    files = edited(KERNELBENCH, "values), at < count)", f"values), {stop})")
    parity = run_rungs(imports.convert(files), through="parity")["parity"]
    if is_right:
        assert (parity.status, parity.unjudged) == (Status.PASS, [])
        assert "1 at the author's full size" in parity.summary
    else:
        assert parity.status is Status.FAIL
        assert "from element 57,344 on, [0, 2656]" in parity.failure.where
