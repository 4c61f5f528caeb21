"""Made-up runs and surveys that have timings, for the pages of operators."""

from portal import workflow
from portal.jobs.models import Job
from runner.results.ceiling import Paired
from runner.results.evidence import Roofline, Status, TimedCall
from tests.evidence import ladder_records, ratio, record
from tests.kernels import example
from tests.portal.reviewing import ALL_YES, claim, report

ROOF = Roofline(bytes_per_second=1e10, flops_per_second=1e11, launch_seconds=1e-6)
SHAPE = "hidden norm, 1024 × 64"  # 524,544 bytes in float32, and so 52.45 µs at that roof.


def timing(seconds, status=Status.PASS, **fields):
    sides = {"head": 1e-3, "candidate": seconds, "torch.compile": 5e-4}
    defaults = {
        "operator_seconds": Paired(head=[1e-3] * 4, other=[seconds] * 4),
        "timed_calls": [TimedCall(label=SHAPE, dims={"tokens": 1024, "hidden": 64}, seconds=sides, cache="warm")],
        "removal_seconds": ratio(1.25),
        "roofline": ROOF,
        "calls_left": 0,
    }
    return record("microbenchmark", status, **defaults | fields)


def distinct(user, *edits):
    """Submit code that is like no other."""
    return workflow.submit(
        example("rms_norm/c", ("import torch", f"import torch\n_ = {Job.objects.count()}"), *edits), user
    )


def judge(revision, runner, *records):
    """Run the revision's job, with these records in place of their checks' passes."""
    Job.objects.filter(revision=None, state="queued").delete()
    attempt, given = claim(runner, revision.target.hardware.kind), {each.rung: each for each in records}
    about = {"submission": revision.submission_id, "head": attempt.job.head}
    failed = next((each.rung for each in records if each.stops_the_run), None)
    usual = ladder_records(failed, target=revision.target_name)
    report(attempt, [given.get(each.rung, each).model_copy(update=about) for each in usual])
    revision.refresh_from_db()
    return revision


def accept(revision, user):
    workflow.save_checklist(revision, user, ALL_YES)
    workflow.accept(revision, user)
    return revision
