import pytest

from kernels import imports
from runner.results.evidence import Status
from tests import import_formats
from tests.import_formats import KERNELBENCH, KERNELBENCH_WITH_PARAMETERS, edited, flashinfer
from tests.kernels import run_rungs, stopped_at

pytestmark = pytest.mark.slow

WORKLOADS = [{"axes": {"Rows": rows}} for rows in (3, 20)]
OLDER_SOURCES = {"main.py": import_formats.RETURNS_OUTPUTS, "rows.py": import_formats.ROWS_TRITON}


@pytest.mark.parametrize(
    ("files", "through"),
    [
        pytest.param(KERNELBENCH, "controls", id="KernelBench"),
        pytest.param(KERNELBENCH_WITH_PARAMETERS, "controls", id="KernelBench with parameters"),
        pytest.param(flashinfer(workloads=WORKLOADS), "controls", id="FlashInfer"),
        pytest.param(flashinfer(sources=OLDER_SOURCES, workloads=WORKLOADS), "parity", id="older FlashInfer"),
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
    ],
)
def test_a_wrong_kernel_is_rejected(files, rungs):
    record = stopped_at(run_rungs(imports.convert(files), through=rungs[-1]))
    assert record is not None, "the kernel passed"
    assert record.status == Status.FAIL, record.failure
    assert record.rung in rungs, record.failure
