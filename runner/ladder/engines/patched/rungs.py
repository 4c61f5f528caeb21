"""The functions that judge a patch, in place of those that judge a kernel."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from statistics import median

from kernels import traffic
from kernels.manifest import MANIFEST, ManifestError
from kernels.traffic import Served
from runner.benchmark.scenario import Side, alternating
from runner.correctness.fidelity import Teacher
from runner.correctness.stock_fidelity import StockTeacher
from runner.hardware import monitor
from runner.ladder.calibration import check_fidelity
from runner.ladder.engines.patched.context import PatchRun
from runner.results.breakdown import KernelTime, StepBreakdown
from runner.results.ceiling import Paired, share_by_removal
from runner.results.evidence import Outcome, Status, Table
from runner.system.errors import CannotJudge, Failure, InfrastructureError, Rejection

_PROFILES = 4
_CHECKED_TOKENS = 8
_MOST_ROWS = 40
_WITHOUT_LOGPROBS = "errors too small to change a greedy token, and sampling: this server gives no log-probabilities"
_GUESSED = "whether the kernel is slower: its name was guessed, so only serving decides that"
_ON_THE_HOST = "whether the kernel is slower: a profile of operators on the CPU counts the profiler's own work in them"


def manifest(run: PatchRun) -> Outcome:
    """Check that the diff applies: at its own base, or at the target's commit after the patches accepted since."""
    try:
        trees = run.apply_patches()
    except ManifestError as error:
        raise Rejection(Failure(problem=str(error), where=MANIFEST)) from None
    if all(edit.kind == "deleted" for edit in run.find_effective_edits()):
        problem = "The diff adds or changes nothing that runs: only comments, layout, deletions or the owner's tests."
        raise Rejection(Failure(problem=problem, where=run.patch.diff))
    rows = [[edit.path, edit.kind] for edit in trees.edits]
    rows += [[edit.path, f"{edit.kind}, and set aside"] for edit in trees.set_aside]
    rows += [[path, f"not installed with {run.patch.library}, and set aside"] for path in trees.not_installed]
    where = f"{run.find_commit()[:12]}{', its own base' * run.target.is_own_base}"
    under = f"{run.patch.library} under " * bool(run.patch.library)
    summary = f"It applies to {under}{run.target.engine} at {where}, in {_count(trees.edits, 'file')}."
    if wheels := [wheel.name for each in run.find_new_versions().values() for wheel in each]:
        summary += f" The candidate gets {', '.join(wheels)}."
    if trees.set_aside:
        summary += f" Its edits to {_count(trees.set_aside, 'file')} of the owner's tests are set aside, and never run."
    return _passed(summary, Table(title="Files", columns=["Path", "Edit"], rows=rows[: 10 * _MOST_ROWS]))


def build(run: PatchRun) -> Outcome:
    run.build_sides()
    if units := sorted(unit for each in run.plan_extensions().units.values() for unit in each):
        summary = f"Both sides compile the same {_count(units, 'unit')} with the same flags, as a side extension."
        if misfit := run.fit_binaries().misfit:
            summary += f" That brings the runner up to the base. {misfit}"
        return _passed(summary, Table(title="Compiled", columns=["Unit"], rows=[[each] for each in units]))
    if not run.find_definition().build:
        return _passed("The baseline and the candidate are checked out. This engine runs from its source.")
    return _passed("The baseline and the candidate build with the owner's command, each confined.")


def dispatch(run: PatchRun) -> Outcome:
    """Check that the server uses what the diff changes, and that a profile shows the kernels that the author names."""
    run.progress("running the owner's tests, then starting the servers")
    breakdown, names = run.take_first_profiles()[1], run.find_kernels()
    ran, engine = _kernels_named(breakdown, names), run.find_definition()
    for name in names:
        if not _kernels_named(breakdown, [name]):
            raise Rejection(_not_in_the_profile(run, "candidate", name, breakdown))
    paths, used = [edit.path for edit in run.find_effective_edits() if edit.kind != "deleted"], run.find_used_files()
    if not used:
        problem = "The patch changes nothing that runs: the server opened none of its files, and called no op of them."
        raise Rejection(Failure(problem=problem, case=run.target.workload.label, where=", ".join(paths[:_MOST_ROWS])))
    ops = [op for each in run.find_called_ops().values() for op in each][:_MOST_ROWS]
    rows = [[each.name[:200], f"{each.calls:,}", f"{each.working_us:,.1f}"] for each in ran[:_MOST_ROWS]]
    return _passed(
        f"The engine uses {len(used)} of {_count(paths, 'changed file')}, and its profile shows "
        f"{sum(each.calls for each in ran):,} calls of {', '.join(names)} for one block."
        + (f" The server called the side extension's {', '.join(ops)}." if ops else ""),
        Table(title="What ran, read from a profile", columns=["Kernel", "Calls", "µs"], rows=rows),
        unjudged=[
            *(f"{name}, which this target does not run" for name in run.patch.kernels if name not in names),
            *[
                f"{path}, which the server did not {'call' if engine.compiles(path) else 'open'}"
                for path in paths
                if path not in used
            ][:_MOST_ROWS],
        ],
    )


def parity(run: PatchRun) -> Outcome:
    """Check that each test that passes on the head passes on the candidate. An exit status would not show that."""
    head, candidate = (each.run_tests() for each in run.build_sides())
    if head.host_fault and (head.exit_status < 0 or not head.passed):  # Fewer tests would be asked of the patch.
        raise head.host_fault
    if not head.passed:
        raise InfrastructureError(
            f"None of the owner's tests passes on the baseline (exit status {head.exit_status}).", head.output
        )
    if lost := sorted(head.passed - candidate.passed, key=lambda name: (bool(candidate.excuse(name)), name)):
        problem = f"{len(lost)} of the owner's {_count(head.passed, 'test')} that pass on the baseline no longer do."
        got = str(candidate.results.get(lost[0], "no result"))
        failure = Failure(problem=problem, case=lost[0], expected="passed", got=got, detail=candidate.output)
        raise candidate.excuse(lost[0]) or Rejection(failure)
    if candidate.exit_status and not head.exit_status:
        problem = f"The owner's test command ends with exit status {candidate.exit_status}, and on the baseline with 0."
        raise candidate.host_fault or Rejection(Failure(problem=problem, detail=candidate.output))
    mended = sorted(candidate.passed & head.failed)
    if run.manifest.claim.kind == "fix" and not mended:
        raise Rejection(
            Failure(problem="It claims a fix, and mends none of the owner's tests that fail on the baseline.")
        )
    return _passed(
        f"The owner's test command stands in for a reference: all {_count(head.passed, 'test')} that pass on the "
        "baseline pass with the patch." + (f" It mends {', '.join(mended[:3])}." if mended else ""),
        unjudged=[
            f"{name}, which passes on neither side ({result})"
            for name, result in islice(
                ((n, r) for n, r in head.results.items() if n not in candidate.passed), _MOST_ROWS
            )
        ],
    )


def controls(run: PatchRun) -> Outcome:
    """Check that the test of fidelity lets the head's answers through, and catches them once they are corrupted."""
    sides = run.start_untimed_sides()
    answers, again = (_serve_ragged(run, [sides.head])[0] for _ in range(2))
    try:
        return _try_controls(run, sides.load_teacher(), answers, again)
    finally:
        sides.release_teacher()


def _try_controls(run: PatchRun, teacher: Teacher, answers: list[Served], again: list[Served]) -> Outcome:
    try:
        teacher.compare(answers, again)
    except Rejection as rejection:
        raise InfrastructureError(
            f"The baseline fails against itself: {rejection}", str(rejection.failure.facts)
        ) from None
    rows = [["The baseline again", "let through"]]
    for name, corrupted in _corrupted_answers(run, teacher, answers, again):
        try:
            teacher.compare(answers, corrupted)
        except Rejection:
            rows.append([name, "caught"])
        else:
            raise InfrastructureError(f"The control “{name}” survived the check of fidelity.")
    return _passed(
        f"The check of fidelity caught {len(rows) - 1} corrupted sets of the baseline's answers, and let its own pass.",
        Table(title="Controls", columns=["Answers", "Result"], rows=rows),
        unjudged=["whether the owner's tests would catch a broken kernel"],
    )


def microbenchmark(run: PatchRun) -> Outcome:
    """Read `f` and `s` from profiles. A profile leaves out what launches cost, so its ceiling rejects nothing."""
    names = [*run.find_kernels(), *run.patch.replaces]
    with monitor.monitored(run.device, children=2) as log:
        times, blocks = _time_kernels(run, names)
    # Kernels that overlap can add up to more than the block.
    rest = [max(block - kernels, block / 1000) for block, kernels in zip(blocks, times.head, strict=True)]
    removal, speedup = Paired(head=blocks, other=rest), times.speedup()
    floor, failure, is_on_the_host = min(run.required_gain, 1), None, run.take_first_profiles()[0].device == "CPU"
    share = share_by_removal(removal).value
    summary = f"Read from a profile of each side, it runs at {speedup.value:.2f}× on {share:.1%} of the time."
    if speedup.high < floor and not (is_on_the_host or run.patch.guessed):
        summary = f"Read from a profile, the kernel is slower than the baseline's: {speedup}."
        failure = Failure(problem=summary, expected=f"at least {floor:.2f}×", got=str(speedup))
    sides = {"Baseline": times.head, "Candidate": times.other}
    rows = [[side, f"{median(each) * 1e6:,.1f}"] for side, each in sides.items()]
    title = f"Time in {', '.join(names)}: the median of {_PROFILES} profiles"
    return Outcome(
        status=Status.FAIL if failure else Status.PASS,
        summary=summary,
        failure=failure,
        unjudged=[_ON_THE_HOST] if is_on_the_host else [_GUESSED] * run.patch.guessed,
        tables=[Table(title=title, columns=["Side", "µs in a block"], rows=rows), *log.tables],
        operator_seconds=times,
        removal_seconds=removal,
        is_from_profile=True,
        engine=run.start_untimed_sides().engine,
        samples=log.samples,
    )


def integration(run: PatchRun) -> Outcome:
    """Check fidelity over ragged batches. A head that has moved is another program, so the tests count again."""
    dispatch(run)
    parity(run)
    sides = run.start_untimed_sides()
    fidelity = check_fidelity(run, sides, "integration", *_serve_ragged(run, [sides.head, sides.candidate]))
    return _passed(
        f"The owner's tests pass on this baseline, and requests that join and leave keep fidelity. {fidelity}",
        unjudged=[] if run.find_definition().logprobs else [_WITHOUT_LOGPROBS],
    )


def _time_kernels(run: PatchRun, names: Sequence[str]) -> tuple[Paired, list[float]]:
    """Return each side's seconds in the named kernels for each block, and the seconds of the head's blocks."""
    sides = run.start_untimed_sides()
    head, candidate = sides.head, sides.candidate
    run.take_first_profiles()
    blocks, seconds = list[float](), {head: list[float](), candidate: list[float]()}
    for number, order in enumerate(islice(alternating([head, candidate]), _PROFILES), 1):
        run.progress(f"profile {number} of {_PROFILES}")
        for side in order:
            block, breakdown = run.profile(side)
            if not (microseconds := sum(each.working_us for each in _kernels_named(breakdown, names))):
                failure = _not_in_the_profile(run, side.engine, " or ".join(names), breakdown)
                raise CannotJudge(failure.problem) if run.patch.guessed else Rejection(failure)
            seconds[side].append(microseconds / 1e6)
            blocks += [block] * (side == head)
    return Paired(head=seconds[head], other=seconds[candidate]), blocks


def _serve_ragged(run: PatchRun, sides: Sequence[Side]) -> list[list[Served]]:
    run.progress("serving requests that join and leave")
    both = traffic.ragged(run.target.workload, run.scenario.draw), traffic.draining()
    blocks = [run.scenario.serve_each(sides, each, is_traced=True, at_once=traffic.RAGGED_AT_ONCE) for each in both]
    # Engines choose kernels by the size of the batch, so the workload's own is checked too.
    whole = traffic.block(traffic.in_one_step(run.target.workload).cut_to(_CHECKED_TOKENS))
    blocks.append(run.scenario.serve_each(sides, whole, is_traced=True))
    return [[request for block in blocks for request in block[side].requests] for side in sides]


def _corrupted_answers(
    run: PatchRun, teacher: Teacher, earlier: list[Served], answers: list[Served]
) -> Iterator[tuple[str, list[Served]]]:
    yield "Remembered from other prompts", [replace(a, prompt=b.prompt) for a, b in zip(earlier, answers, strict=True)]
    first, *others = answers
    if isinstance(teacher, StockTeacher):  # It has no logits to choose by.
        wrong = (first.tokens[-1] + run.target.model.vocab // 2) % run.target.model.vocab
    else:
        wrong = int(next(teacher.logits([first]))[1][-1].argmin())
    yield "One token wrong", [replace(first, tokens=[*first.tokens[:-1], wrong]), *others]
    if run.find_definition().logprobs:
        yield "Log-probabilities made up", [replace(each, logits=[0.0] * len(each.logits)) for each in answers]


def _kernels_named(breakdown: StepBreakdown, names: Sequence[str]) -> list[KernelTime]:
    return [each for each in breakdown.kernels if any(name.lower() in each.name.lower() for name in names)]


def _not_in_the_profile(run: PatchRun, side: str, name: str, breakdown: StepBreakdown) -> Failure:
    advice = " Name what it takes over from in patch.replaces." * (side == "head")
    return Failure(
        problem=f"The {side}'s profile shows no kernel named {name}.{advice}",
        case=run.target.workload.label,
        detail="\n".join(["The kernels that ran:", *(each.name[:200] for each in breakdown.kernels[:_MOST_ROWS])]),
    )


def _passed(summary: str, *tables: Table, unjudged: Sequence[str] = ()) -> Outcome:
    return Outcome(status=Status.PASS, summary=summary, tables=list(tables), unjudged=list(unjudged))


def _count(things: Sequence[object] | set[str], noun: str) -> str:
    return f"{len(things):,} {noun}{'s' * (len(things) != 1)}"
