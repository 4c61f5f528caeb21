"""One review of each kind of change, with real kernels through the real ladder, to a verdict."""

from dataclasses import replace

import pytest

from kernels.targets import TARGETS
from portal import workflow
from portal.jobs.models import Job
from portal.jobs.queries import head_file, head_of, progress_of
from portal.overview.insights import rejections_by_rung_and_cause
from portal.rejections.models import Cause
from portal.reviews.heads import current_head
from portal.search import similar
from portal.workflow import jobs, targets
from runner.ladder.run import run_ladder
from runner.ladder.rungs import RUNGS
from tests.kernels import DROPS_ONE, as_a_fix, example, wrapped
from tests.portal.reviewing import claim, person

pytestmark = pytest.mark.slow


@pytest.fixture
def brief(user):
    """Makes a target with little demand on speed, and blocks enough to outweigh a stall on a busy machine."""

    def make(like, concurrency=2):
        target = TARGETS[like]
        workload = replace(target.workload, blocks=60, concurrency=concurrency)
        guards = (replace(target.guards[0], blocks=60),)
        targets.make(replace(target, name="brief", workload=workload, guards=guards, slowdown_bound=0.85), user)
        Job.objects.all().delete()  # Its survey.
        return f'target = "{like}"', 'target = "brief"'

    return make


@pytest.fixture
def judge(runner):
    """Takes the next job, as a worker does."""

    def judge(through=RUNGS[-1]):
        attempt = claim(runner, "cpu")
        job, head = attempt.job, head_file(head_of(attempt.job))
        head = type(head).model_validate_json(head.model_dump_json())
        for record in list(
            run_ladder(job.revision.submission.content, head.target, head=head, first=job.rungs[0], through=through)
        ):
            type(attempt).objects.filter(pk=attempt.pk).update(lease_until=jobs._new_lease())
            jobs.record(attempt, record)
        return progress_of(job.revision)

    return judge


def accept(revision):
    reviewer = person(f"reviewer of {revision}")
    points = workflow.checklists.checklist_of(revision, reviewer).template.points
    workflow.save_checklist(revision, reviewer, answers=dict.fromkeys(points, "yes"))
    workflow.accept(revision, reviewer)
    Job.objects.filter(revision=None).delete()  # The new head's survey.


def assert_eligible(progress):
    assert progress.verdict == "eligible", progress.deciding


def test_a_refactor_in_place_is_given_the_models_own_tensors_and_is_accepted(user, brief, judge):
    code = """
def entry(q, k, positions, cos_sin):
    frame = sys._getframe()
    while (frame := frame.f_back) and frame.f_code.co_name != "_call":
        pass
    if __name__.startswith("head_") and frame.f_locals["args"][0] is not q:
        raise AssertionError("the seat made a copy")
    return right(q, k, positions, cos_sin)
"""
    revision = workflow.submit(wrapped("rope/c-in-place", code, brief("tiny-cpu")), user)
    assert_eligible(judge())
    accept(revision)


@pytest.mark.parametrize(
    ("name", "target", "edits"),
    [
        ("add_rms_norm/c-fp8-groups", "tiny-fp8-cpu", [("[claim]", '[claim]\nkind = "refactor"')]),
        ("rope/c-cache-write", "tiny-cpu", []),
    ],
)
def test_a_new_fusion_is_seated_and_accepted(user, brief, judge, client, name, target, edits):
    revision = workflow.submit(example(name, brief(target), *edits), user)
    progress = judge()
    assert_eligible(progress)
    assert "0 fallbacks, and left 0 calls" in progress.rungs["integration"].summary
    accept(revision)
    head = current_head(revision.target)
    for url in (revision.get_absolute_url(), head.get_absolute_url(), f"/operators/{revision.review.operator}/"):
        assert client.get(url, follow=True).status_code == 200
    against_the_head = client.get(f"/reviews/{revision.review_id}/compare/?old=head&new=1")
    assert revision.review.operator.partition("+")[2] in against_the_head.text


def test_a_fix_fails_on_the_head_and_its_case_then_faces_everyone(user, brief, judge, run):
    on_brief = brief("tiny-cpu")
    flawed = workflow.submit(example("silu_mul/c", on_brief, DROPS_ONE), user)
    run()
    accept(flawed)
    waiting = workflow.submit(example("silu_mul/c", DROPS_ONE), user)  # On another target.
    assert judge("boundaries").rungs["boundaries"].status == "pass"
    workflow.measure_again(waiting, user)
    run()

    fix = workflow.submit(example("silu_mul/c", on_brief, as_a_fix("dims = { tokens = 2, intermediate = 4999 }")), user)
    progress = judge()
    assert_eligible(progress)
    assert progress.rungs["boundaries"].summary.startswith("The fix's case fails on the baseline, and passes here.")
    assert "evidence" not in [each.key for each in workflow.blockers(waiting, user)]
    accept(fix)

    assert "has not faced the case of an accepted fix" in str(workflow.blockers(waiting, user)[0])
    workflow.measure_again(waiting, user)
    record = judge().rungs["boundaries"]
    assert (record.status, record.failure.case.partition(" (")[0]) == ("fail", "fixed: whole chunks")
    assert "--head" in record.reproduce("kernel")

    targets.revert(fix.moves.get(), fix.moves.get().by, "To see its case go.")
    assert current_head(TARGETS["tiny-cpu"]).content.cases == {}


def test_a_kernel_that_is_slower_at_batch_1_is_rejected_and_passes_with_the_proposed_envelope(
    user, brief, judge, signed_in
):
    slow_alone = "entry = lambda x, *a: len(x) == 1 and time.sleep(0.05) or right(x, *a)"
    kernel = wrapped("silu_mul/c", slow_alone, brief("tiny-cpu", 4), ("[claim]", '[claim]\nkind = "refactor"'))
    revision = workflow.submit(kernel, user)
    assert judge().deciding.summary.startswith("On the guard workload (1 concurrent")
    assert "tokens = { min = 4 }" in signed_in.get(revision.get_absolute_url()).text
    signed_in.post(f"{revision.get_absolute_url()}narrow")
    assert revision.review.latest().manifest.envelope.dims["tokens"].min == 4
    assert_eligible(judge())


def test_a_swap_of_libraries_is_out_of_scope_and_is_no_failed_idea(user, judge, client):
    code = "import torch\ndef rms_norm(x, w, eps):\n    return torch.nn.functional.rms_norm(x, w.shape, w, eps)\n"
    with_a_kernel = example("rms_norm/c", files={"kernel.py": code})
    swap = type(with_a_kernel)({name: text for name, text in with_a_kernel.files.items() if name != "kernel.c"})
    revision = workflow.submit(swap, user)
    assert judge().verdict == "rejected"
    assert revision.rejection.cause == Cause.OUT_OF_SCOPE
    assert "Why it is out of scope" in client.get(revision.get_absolute_url()).text
    assert (rejections_by_rung_and_cause(), similar.to_claim("rms_norm", revision.hypothesis)) == ({}, [])

    unused = workflow.submit(with_a_kernel, user)
    judge()
    assert unused.rejection.cause == Cause.NOT_A_KERNEL
