"""Made-up evidence, for testing what is derived from it."""

from kernels.targets import TARGETS
from runner.ladder.rungs import LADDER, RUNGS, TIMED_RUNGS
from runner.results.breakdown import OperatorShare, Phase, StepBreakdown, Survey
from runner.results.ceiling import Interval, Paired
from runner.results.evidence import Engine, Environment, Evidence, Status, WorkloadRun
from runner.results.verdict import score
from runner.system.errors import Failure

A_VLLM = Engine(name="vllm", version="0.26.0", settings="torch.compile and CUDA graphs")


def ratio(value, noise=0.001, pairs=8):
    return Paired(head=[value + noise * (-1) ** index for index in range(pairs)], other=[1.0] * pairs)


def record(rung, status=Status.PASS, *, target="tiny-cpu", hardware=None, submission="0" * 64, **fields):
    environment = Environment(
        hardware=hardware or TARGETS[target].hardware.kind, device="a made-up device", confinement="none", versions={}
    )
    failure = Failure(problem=f"{rung} went wrong", case="some case") if status is Status.FAIL else None
    defaults = {"summary": f"{rung}: {status}", "failure": failure, "head": f"{target}@0", "ladder": LADDER}
    if rung in TIMED_RUNGS and target in TARGETS and TARGETS[target].seats_in_vllm:
        defaults["engine"] = A_VLLM
    return Evidence(
        rung=rung, status=status, target=target, submission=submission, seed=7, seconds=1, environment=environment,
        **defaults | fields,
    )  # fmt: skip


def served(gain, noise=0.001, **options):
    outcome = score([WorkloadRun(label="main", is_guard=False, must_exceed=1.03, seconds=ratio(gain, noise))])
    return record("serving", **{name: getattr(outcome, name) for name in outcome.model_fields_set}, **options)


def ladder_records(stops_at=None, status=Status.FAIL, **options):
    """Return a record for each rung: a pass at 1.2×, or a run that stops at a rung."""
    timings = {"operator_seconds": ratio(6), "removal_seconds": ratio(1.25)}
    records = [record(rung, **options, **(timings if rung == "microbenchmark" else {})) for rung in RUNGS[:-1]]
    if stops_at is None:
        return [*records, served(1.2, **options)]
    index = RUNGS.index(stops_at)
    rest = [record(rung, Status.SKIPPED, **options) for rung in RUNGS[index + 1 :]]
    return [*records[:index], record(stops_at, status, **options), *rest]


def survey(head, *, hardware="cpu", problem="", tokens_per_second=1234.5, engine=None):
    breakdown = StepBreakdown(
        source="survey",
        engine=engine,
        phases=[Phase(name="decode", steps=3, seconds={"kernels": 0.003, "scheduling": 0.001, "gaps": 0})],
        operators=[
            OperatorShare(operator="rms_norm", share=Interval(0.2, 0.19, 0.21), method="removal", calls=9, distance=4)
        ],
        tokens_per_second=tokens_per_second,
    )
    environment = Environment(hardware=hardware, device="a made-up device", confinement="none", versions={})
    return Survey(
        head=head, seconds=1, environment=environment, breakdown=None if problem else breakdown, problem=problem
    )
