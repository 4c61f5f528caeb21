"""Faults of the machine reject no kernel, and excuse no failure that they did not cause."""

import os
import signal
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from kernels.targets import TARGETS
from runner.hardware import machine
from runner.ladder import run
from runner.ladder.engines.transformers import context
from runner.ladder.rungs import RUNG_SPECS
from runner.results.evidence import Outcome, Status
from runner.sandbox import confinement, disk, process
from runner.sandbox.kills import KillWatcher
from runner.system import stalls
from tests.evidence import served
from tests.kernels import assert_rejected, example, run_rungs, stopped_at, wrapped

C = "rms_norm/c"
WRONG = ("* weight[i];", "* weight[i] * 2;")
WAITS = "open('waiting', 'w').write(str(os.getpid()))\nwhile os.path.exists('waiting'): time.sleep(0.02)\n"


def is_waiting(each):
    """Tell if a process wrote its id, as its sandbox knows it, to the file `waiting`."""
    inner = next(line for line in Path(f"/proc/{each.pid}/status").read_text().splitlines() if "NSpid" in line)
    return Path(each.cwd(), "waiting").read_text() == inner.split()[-1]


@contextmanager
def once_there_is(matches, act=psutil.Process.kill):
    """Act from outside on the first of this test's processes that matches."""
    done, acted = threading.Event(), []

    def look():
        while not (acted or done.wait(0.02)):
            for each in psutil.Process().children(recursive=True):
                with suppress(psutil.Error, OSError):
                    if not acted and matches(each):
                        acted.append(act(each))

    (thread := threading.Thread(target=look)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert acted


def assert_invalid(evidence, rung, words):
    record = stopped_at(evidence)
    assert (record.rung, record.status) == (rung, Status.INVALID), record.failure
    assert words in record.summary
    return record


@pytest.fixture
def stall(monkeypatch):
    """Moves the runner's clock on, as if it had been suspended."""
    lost = []
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + sum(lost), sleep=time.sleep)
    for module in (process, stalls):
        monkeypatch.setattr(module, "time", clock)
    return lambda *_: lost.append(100)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_harness_is_invalid(number):
    with once_there_is(is_waiting, lambda each: each.send_signal(number)):
        evidence = run_rungs(wrapped(C, WAITS))
    assert assert_invalid(evidence, "build", "was killed").failure.is_host_fault


@pytest.mark.parametrize("program", ["cc", "cc1"])
def test_a_killed_compiler_is_invalid(program):
    never_compiles = example(C, files={"slow.c": '#include "/dev/ptmx"\n'})
    with once_there_is(lambda each: each.name() == "cc1", lambda cc1: kill_compiler(cc1, program)):
        assert_invalid(run_rungs(never_compiles), "build", "was killed")


@pytest.mark.slow
@pytest.mark.skipif(confinement.cuda_toolkit() is None, reason="needs the CUDA toolkit")
def test_a_killed_part_of_nvcc_is_invalid():
    with once_there_is(lambda each: each.name() == "cicc"):
        assert_invalid(run_rungs(example("rms_norm/cuda")), "build", "was killed")


def kill_compiler(cc1, program):
    for each in [cc1.parent()] * (program == "cc") + [cc1]:
        each.kill()


@pytest.mark.slow
@pytest.mark.parametrize(("end", "status"), [(signal.SIGKILL, Status.INVALID), (signal.SIGSEGV, Status.FAIL)])
def test_a_killed_rank_is_invalid_and_one_that_crashes_is_not(end, status):
    ends = f"def entry(x, group):\n    group.rank() == 2 and os.kill(os.getpid(), {end})\n    return right(x, group)"
    assert stopped_at(run_rungs(wrapped("all_reduce/triton", ends))).status is status


def test_a_kernel_that_kills_itself_on_an_awkward_case_does_not_pass():
    kills = "def entry(x, *a):\n    x.numel() or os.kill(os.getpid(), 9)\n    return right(x, *a)"
    assert_invalid(run_rungs(wrapped(C, kills)), "boundaries", "was killed")


def test_a_wrong_value_stands_if_the_process_is_killed_while_it_is_shrunk():
    kills = "def entry(x, *a):\n    x.shape[-1] > 8 or os.kill(os.getpid(), 9)\n    return right(x, *a)"
    assert_rejected(wrapped(C, kills, WRONG), "parity", "differs")


@pytest.mark.parametrize(("number", "is_a_kill"), [(signal.SIGKILL, True), (signal.SIGTERM, False)])
def test_the_end_of_a_followed_process_is_seen(number, is_a_kill):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as worker, closing(KillWatcher()) as watcher:
        watcher.follow([psutil.Process(worker.pid)])
        worker.send_signal(number)
        os.waitid(os.P_PID, worker.pid, os.WEXITED | os.WNOWAIT)
        watcher.follow([])
        assert watcher.explains("the server dropped a request") is is_a_kill
        assert not watcher.explains("EngineCore encountered a fatal error.")


@pytest.mark.parametrize(
    ("report", "is_a_kill"),
    [
        ("nvcc error   : 'cicc' died due to signal 9 (Kill signal)", True),
        ("PTXASError: `ptxas` failed with error code -9\nEngineCore failed to start.", True),
        ("FAILED: [code=137] main.cuda.o", True),
        ("Command '['gcc']' died with <Signals.SIGKILL: 9>.", True),
        ("MPClient: engine core exited unexpectedly; starting cleanup", True),
        ("Fatal Python error: Segmentation fault\nMPClient: engine core exited unexpectedly", False),
        ("Scheduler hit an exception: ValueError\nThe server ended with exit status -9.", False),
        ("nvcc error   : 'cicc' died due to signal 11 (Invalid memory reference)", False),
    ],
)
def test_what_compilers_and_engines_say_of_a_kill_is_understood(report, is_a_kill):
    assert KillWatcher().explains(report) is is_a_kill


def test_a_stall_does_not_count_towards_a_time_limit_and_excuses_no_wrong_value(stall):
    def stall_and_go_on(each):
        stall()
        time.sleep(0.6)  # The limits are checked meanwhile.
        Path(each.cwd(), "waiting").unlink()

    with once_there_is(is_waiting, stall_and_go_on):
        evidence = run_rungs(wrapped(C, f"{WAITS}entry = right", WRONG))
    assert (stopped_at(evidence).rung, stopped_at(evidence).status) == ("parity", Status.FAIL)


def test_a_stall_does_not_excuse_a_hang(stall, monkeypatch):
    monkeypatch.setenv("HEADROOM_CALL_SECONDS", "1.5")
    with once_there_is(is_waiting, stall):
        assert_rejected(wrapped(C, WAITS), "build", "did not answer")


@pytest.mark.parametrize(("during", "status"), [("serving", Status.INVALID), ("integration", Status.FAIL)])
def test_a_stall_excuses_a_slow_timing_only_in_its_own_rung(stall, monkeypatch, during, status):
    slow = Outcome.model_validate(served(0.5).model_dump())
    outcomes = {"integration": Outcome(status=Status.PASS, summary=""), "serving": slow}
    rungs = {rung: lambda _, rung=rung: (rung == during and stall()) or outcomes[rung] for rung in outcomes}
    engine = replace(run.engine_for(TARGETS["tiny-cpu"]), rungs=rungs)
    monkeypatch.setattr(run, "engine_for", lambda *_: engine)
    assert run_rungs(example(C), first="integration", through="serving")["serving"].status is status


@pytest.mark.parametrize(
    ("kernel", "status"),
    [
        (wrapped(C, "open('/dev/full', 'wb', buffering=0).write(b'a cache')"), Status.INVALID),
        (wrapped(C, "raise ValueError('a mistake')"), Status.FAIL),
        (example(C, ("sqrtf(squares", "sqrtf(circles")), Status.FAIL),
        (example(C, WRONG), Status.FAIL),
    ],
    ids=["a failed write", "another error", "a compiler's error", "a wrong value"],
)
def test_a_full_disk_excuses_only_what_it_can_cause(monkeypatch, kernel, status):
    monkeypatch.setattr(disk, "_LEAST_FREE_BYTES", 2**60)
    assert stopped_at(run_rungs(kernel)).status is status


def too_many_files(*_):
    raise OSError(24, "Too many open files")


def test_an_engine_that_cannot_be_started_early_is_invalid_once_it_is_needed(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(context, "Arms", too_many_files)
    for rung in ("boundaries", "numerics", "determinism", "controls"):  # They are tested elsewhere, and take seconds.
        passes = replace(RUNG_SPECS[rung], evaluate=lambda _: Outcome(status=Status.PASS, summary=""))
        monkeypatch.setitem(RUNG_SPECS, rung, passes)
    assert_invalid(run_rungs(example(C), through="serving"), "microbenchmark", "Too many open files")


def test_a_machine_that_cannot_be_described_is_invalid(monkeypatch):
    monkeypatch.setattr(machine, "environment", too_many_files)
    assert_invalid(evidence := run_rungs(example(C)), "manifest", "Too many open files")
    assert evidence["serving"].summary == "Not run: manifest was invalid."


def test_a_failure_to_clean_up_changes_no_outcome(monkeypatch, caplog):
    monkeypatch.setattr(context.TransformersRun, "close", too_many_files)
    assert run_rungs(example(C), through="manifest")["manifest"].status is Status.PASS
    assert "Too many open files" in caplog.text
