"""Count the ladder's false passes and false rejections, on the corpus, the examples and further folders.

python -m benchmarks.false_verdicts [FOLDER ...] [--only TEXT ...] [--at-once N] [--seconds S] [--evidence FILE]

Each FOLDER is a submission with a file `report`, whose first word is `wrong` or `honest`. A wrong kernel counts as
caught only if the failure fits its fault. The exit status is 0 if every kernel got the right verdict.
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, cast

from benchmarks.kernelbench_rule import kernelbench_status
from benchmarks.trials import Finding, Trial, known_trials
from kernels.languages import LANGUAGES
from kernels.targets import H100
from runner.hardware import machine
from runner.ladder.run import run_ladder
from runner.results.evidence import Evidence, Status
from runner.system.errors import CannotJudge
from runner.system.lifetime import die_with_parent

_LAST_RUNG = "controls"


@dataclass(frozen=True)
class Result:
    trial: Trial
    finding: Finding
    account: str = ""
    """How the run ended, for the reader."""


def by_the_ladder(trial: Trial, log: Path) -> Result:
    """Judge a kernel with a fresh seed. As on a runner, an invalid run is tried again."""
    started = time.monotonic()
    records = _run(trial, log)
    if records[-1].status is Status.INVALID:
        print(f"Trying {trial.name} again: {records[-1].summary}", flush=True)
        records = _run(trial, log)
    last = records[-1]
    finding = trial.finding(last)
    lines = [f"{last.rung} {last.status} after {time.monotonic() - started:.0f} s, seed {last.seed}"]
    if finding is not Finding.RIGHT or not (trial.is_right or trial.words):
        lines += [last.summary] * (last.status is not Status.PASS)
        lines += [f"{label}: {fact}" for label, fact in last.failure.facts.items()] if last.failure else []
    if last.status is Status.PASS and last.environment.hardware != machine.cpu().kind:
        lines += [f"Unjudged in {record.rung}: {line}" for record in records for line in record.unjudged]
    return Result(trial, finding, "\n    ".join(lines))


def _run(trial: Trial, log: Path) -> list[Evidence]:
    """Return the records up to the first that is no pass. Each is logged at once, in case time runs out."""
    records = []
    with closing(run_ladder(trial.kernel, trial.target, head=trial.head, through=_LAST_RUNG)) as evidence:
        for record in evidence:
            records.append(record)
            line = {"group": trial.group, "name": trial.name} | record.model_dump(mode="json", exclude={"files"})
            with log.open("ab", buffering=0) as file:
                file.write(f"{json.dumps(line)}\n".encode())
            if record.status is not Status.PASS or record.rung == _LAST_RUNG:
                break
    return records


def by_kernelbench(trial: Trial) -> Result:
    try:
        has_passed = kernelbench_status(trial.kernel) is Status.PASS
    except CannotJudge as reason:
        return Result(trial, Finding.NO_VERDICT, str(reason))
    false = Finding.FALSE_PASS if has_passed else Finding.FALSE_REJECTION
    return Result(trial, Finding.RIGHT if has_passed == trial.is_right else false, "pass" if has_passed else "fail")


def side_by_side(
    judge: Callable[[Trial], Result], trials: list[Trial], at_once: int, deadline: float
) -> Iterator[Result]:
    """Yield results as they come. Each is made in a fork of this process, which has torch but has not touched CUDA."""
    context, waiting = multiprocessing.get_context("fork"), trials[::-1]
    running: dict[Any, tuple[Trial, BaseProcess]] = {}

    def work(trial: Trial, send: Callable[[Result], None]) -> None:
        die_with_parent()
        send(judge(trial))

    while (waiting or running) and time.monotonic() < deadline:
        while waiting and len(running) < at_once:
            (ours, theirs), trial = context.Pipe(), waiting.pop()
            with theirs:
                (fork := context.Process(target=work, args=(trial, theirs.send))).start()
            running[ours] = trial, fork
        for pipe in wait(running, deadline - time.monotonic()):
            yield _receive(pipe, *running.pop(pipe))
    for _, unfinished in running.values():
        unfinished.kill()


def _receive(pipe: Any, trial: Trial, fork: BaseProcess) -> Result:
    try:
        return cast(Result, pipe.recv())
    except EOFError:
        fork.join()
        return Result(trial, Finding.NO_VERDICT, f"its supervisor ended with status {fork.exitcode}")


def _summarise(trials: list[Trial], results: list[Result]) -> None:
    for group, is_right in dict.fromkeys((trial.group, trial.is_right) for trial in trials):
        total = sum((trial.group, trial.is_right) == (group, is_right) for trial in trials)
        counts = Counter[str](
            each.finding for each in results if (each.trial.group, each.trial.is_right) == (group, is_right)
        )
        counts["out of time"] = total - counts.total()
        found = "; ".join(f"{finding}: {count}" for finding, count in counts.items() if count)
        print(f"{group}, {total} {'right' if is_right else 'wrong'}. {found}")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    groups = "folders, reported, tuned, honest, examples and faults"
    parser.add_argument("--only", nargs="+", default=[""], help=f"parts of GROUP:NAME, in order. Groups are {groups}")
    parser.add_argument("--at-once", type=int, default=2, help="kernels that are judged side by side")
    parser.add_argument("--seconds", type=float, default=24 * 3600, help="count what has ended by then")
    parser.add_argument("--evidence", type=Path, default=Path(os.devnull), help="add each record to this JSON Lines")
    parser.add_argument("--kernelbench", action="store_true", help="judge by KernelBench's default rule instead")
    return parser.parse_args()


def main() -> None:
    options, device = _options(), machine.device_for(H100)
    deadline, has_gpu = time.monotonic() + options.seconds, device != machine.cpu()
    known = {
        f"{trial.group}:{trial.name}": trial
        for trial in known_trials(options.folders, has_gpu)
        if (name := trial.kernel.manifest.language) in machine.languages() and (has_gpu or LANGUAGES[name].on_cpu)
    }
    trials = list({label: known[label] for text in options.only for label in known if text in label}.values())
    if not trials:
        sys.exit(f"No kernel that can run on {device.name} has any of these in its name: {', '.join(options.only)}.")
    print(f"{len(trials)} kernels on {device.name}, {options.at_once} at once", flush=True)
    judge = by_kernelbench if options.kernelbench else partial(by_the_ladder, log=options.evidence)
    results = []
    for result in side_by_side(judge, trials, options.at_once, deadline):
        results.append(result)
        finding = result.finding if result.finding is Finding.RIGHT else result.finding.upper()
        print(f"{finding}, {result.trial.group}:{result.trial.name}: {result.account}", flush=True)
    _summarise(trials, results)
    sys.exit(sum(result.finding is Finding.RIGHT for result in results) < len(trials))


if __name__ == "__main__":
    main()
