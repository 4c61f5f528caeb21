"""What a run is held to besides its head: the stock engine, the best earlier head, and luck at start-up."""

from dataclasses import replace

import pytest

from kernels.heads import Head
from kernels.targets import TARGETS
from runner.benchmark.calibration import Calibration, CalibrationFile
from runner.engine import libraries
from runner.ladder.engines.transformers.arms import Arms
from runner.ladder.run import run_ladder
from runner.results.ceiling import Paired
from runner.results.evidence import Engine, Status
from runner.results.luck import Pace
from tests.evidence import record
from tests.kernels import stopped_at, wrapped

TINY = TARGETS["tiny-cpu"]
BRIEF = replace(TINY, workload=replace(TINY.workload, blocks=8), guards=(), slowdown_bound=0.99)


def refactor(code, example="silu_mul/c"):
    return wrapped(example, code, ("[claim]", '[claim]\nkind = "refactor"'))


def run_from(rung, kernel, head, **options):
    return {each.rung: each for each in run_ladder(kernel, head.target, head=head, first=rung, **options)}


@pytest.fixture
def further_engines(monkeypatch):
    """For each time that further engines were started, the number of kernels in each."""
    started, start_heads = [], Arms.start_heads

    def counted(arms, heads):
        started.append([len(each.kernels) for each in heads])
        return start_heads(arms, heads)

    monkeypatch.setattr(Arms, "start_heads", counted)
    return started


@pytest.mark.slow
def test_a_head_that_has_drifted_does_not_widen_the_bound_on_fidelity(tmp_path, monkeypatch, further_engines):
    def off_by(error):
        return refactor(f"entry = lambda x, weight, eps: right(x, weight, eps + {error})", "rms_norm/c")

    monkeypatch.setenv("HEADROOM_HOME", str(tmp_path))
    head = Head.first(BRIEF).accepting(off_by(1e-5))
    worse, same = (run_from("integration", off_by(each), head)["integration"] for each in (1.4e-5, 0.9e-5))
    assert (worse.status, "the stock engine's is" in worse.failure.expected) == (Status.FAIL, True)
    assert (same.status, "The baseline itself" in same.summary) == (Status.INVALID, True)
    assert further_engines == [[0]]


@pytest.mark.slow
def test_a_head_file_without_gains_is_timed_once_and_its_loss_is_not_allowed_again(further_engines):
    def slow(seconds):
        return refactor(f"entry = lambda *a: time.sleep({seconds}) or right(*a)")

    # A block has 16 calls and takes some 20 ms, so the head loses over 80%, and the candidate half of what is left.
    head = Head.first(replace(BRIEF, slowdown_bound=0.6)).accepting(slow(0.006))
    served = run_from("serving", slow(0.012), head)["serving"]
    assert served.status is Status.FAIL, served.summary
    assert served.gain.value > 0.4
    assert "against the best earlier baseline" in served.summary
    assert [0, 1] in further_engines
    further_engines.clear()
    again = run_from("serving", slow(0.012), head)["serving"]
    assert further_engines == []
    assert again.workloads[0].start_noise == served.workloads[0].start_noise > 0
    assert "from 6 starts" in dict(again.tables[0].rows)["Luck at start-up"]


@pytest.mark.slow
def test_a_loss_that_only_the_sweep_meets_blocks_like_a_guard():
    kernel = refactor("entry = lambda x, *a: len(x) == 4 and time.sleep(0.02) or right(x, *a)")
    record = stopped_at(run_from("serving", kernel, Head.first(replace(BRIEF, slowdown_bound=0.5))))
    assert (record.status, record.summary[:35]) == (Status.FAIL, "On the guard workload (4 concurrent")
    assert [run.concurrency for run in record.sweep] == [1, 2, 4]


@pytest.mark.slow
def test_the_sides_are_started_again_while_luck_hides_the_answer(monkeypatch):
    monkeypatch.setattr("runner.ladder.calibration.start_noise", lambda run: (0.99, 6))
    head = Head.first(replace(BRIEF, slowdown_bound=0.8))
    served = run_from("serving", refactor("entry = right"), head)["serving"]
    assert served.status is Status.PASS, served.summary
    assert min(len(run.starts) for run in served.workloads) > 1


@pytest.mark.slow
def test_a_repeat_goes_on_while_earlier_runs_leave_the_answer_open():
    kernel, head = refactor("entry = right"), Head.first(replace(BRIEF, slowdown_bound=0.8, sampling_seconds=10))
    first = run_from("serving", kernel, head)["serving"]
    wild = Paired(head=[100, 1], other=[1, 100])
    unclear = first.workloads[0].model_copy(update={"seconds": wild, "starts": [2]})
    earlier = first.model_copy(update={"workloads": [unclear, *first.workloads[1:]]})
    again = run_from("serving", kernel, head, served_before=[earlier])["serving"]
    assert len(again.workloads[0].seconds.head) > len(first.workloads[0].seconds.head) + 16


def test_a_calibration_is_kept_for_what_is_served_and_where(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADROOM_HOME", str(tmp_path))
    here, engine = record("serving").environment, Engine(name="transformers", version="5.17.0")
    with (file := CalibrationFile.of(TINY, here, engine)).changing() as calibration:
        calibration.starts.append([Pace(0, 0.001), Pace(0.01, 0.001)])
    assert CalibrationFile.of(BRIEF, here, engine).read() == calibration
    unlike = [
        (TARGETS["tiny-moe-cpu"], here, engine),
        (TINY, here.model_copy(update={"device": "another"}), engine),
        (TINY, here, engine.model_copy(update={"libraries": {"torch": "3"}})),
    ]
    assert [CalibrationFile.of(*each).read() for each in unlike] == [Calibration()] * 3
    file.path.write_text("{")
    assert file.read() == Calibration()


def test_an_engines_libraries_are_read_from_its_environment(tmp_path):
    packages = ("triton-3.6.0", "torch-2.11.0+cu130", "flashinfer_python-0.6.1", "torchvision-0.26.0", "pip-26.0")
    for name in ("first/triton-3.7.0", *(f"env/lib/python3.12/site-packages/{each}" for each in packages)):
        (tmp_path / f"{name}.dist-info").mkdir(parents=True)
    found = libraries.versions_in([tmp_path / "first", tmp_path / "env", tmp_path / "none"])
    assert found == {"triton": "3.7.0", "torch": "2.11.0+cu130", "flashinfer_python": "0.6.1"}
