"""The review of a patch at its own base, on an ordinary target in vLLM, with made-up evidence."""

import pytest

from kernels.submission import from_texts
from kernels.targets import TARGETS
from portal import workflow
from portal.jobs.models import Job, Runner
from portal.jobs.queries import progress_of
from portal.people.roles import Role
from portal.rejections import holds
from portal.reviews.heads import current_head
from portal.reviews.models import Move, Review
from portal.workflow import jobs
from runner.results.evidence import Status
from runner.worker.protocol import TIMING
from tests.evidence import ladder_records
from tests.kernels import example
from tests.patches import FASTER, diff_of, patch
from tests.people import browser, person
from tests.portal.reviewing import ALL_YES
from tests.runners import new_claim

BASE, TARGET = "c0ffee" * 6 + "c0de", "tiny-vllm-cpu"
TAGS = ["engine:vllm", TIMING]
LACK = "This runner lacks binaries that fit vLLM at c0ffeec0ffee."


@pytest.fixture
def revision(admin_user):
    return workflow.submit(patch(diff_of(FASTER), BASE, target=TARGET), admin_user)


def judge(runner, stops_at=None, *, lacks=False):
    attempt = jobs.assign(runner, new_claim(tags=TAGS))
    about = {"submission": attempt.job.revision.submission_id, "target": TARGET, "head": attempt.job.head}
    for record in ladder_records(stops_at, hardware="cpu", **about):
        skipped = {"status": Status.SKIPPED, "summary": LACK, "lacks_base": record.rung == "manifest", "compared": 0}
        empty = {"workloads": [], "operator_seconds": None, "removal_seconds": None}
        jobs.record(attempt, record.model_copy(update=skipped | empty) if lacks else record)
    return attempt


def test_no_move_of_the_head_concerns_it_and_accepting_it_moves_none(revision, runner, admin_user, admin_client):
    kernel = from_texts((name, text.replace("tiny-cpu", TARGET)) for name, text in example("rms_norm/c").files.items())
    seated = workflow.submit(kernel, admin_user)
    jobs.cancel(seated.jobs.all())
    Move.objects.create(target_name=TARGET, number=1, revision=seated, by=admin_user)

    assert judge(runner).job.head == f"{TARGET}@0"
    progress = progress_of(revision)
    assert (progress.verdict, progress.is_stale) == ("eligible", False)
    result = admin_client.get("/api/v1/reviews/1/revisions/1").json()
    assert "against stock vLLM at c0ffeec0ffee" in result["baseline"]
    assert "the patch's own base" in result["baseline"]
    workflow.save_checklist(revision, admin_user, answers=ALL_YES | {"one_hypothesis": "yes"})
    workflow.accept(revision, admin_user)
    assert [move.revision for move in current_head(TARGETS[TARGET]).seated] == [seated]
    assert "ships when its pull request is merged" in admin_client.get("/reviews/1/").text
    assert "over its own base in vLLM at c0ffeec0ffee" in admin_client.get("/reviews/1/export.md").text
    pages = ["", "operators/rms_norm/", f"targets/{TARGET}/", "insights/", "search/?q=squares"]
    pages += [f"reviews/1/{page}" for page in ("share/", "badge.svg", "compare/?old=head", "bundle.json.gz")]
    assert {page: admin_client.get(f"/{page}").status_code for page in pages} == dict.fromkeys(pages, 200)
    assert admin_client.get("/operators/rms_norm/").context["best"] == []


def test_each_runner_is_asked_once_and_what_they_lack_is_said_and_not_held_against_it(revision, runner, admin_client):
    other = jobs.register("other")[0]
    jobs.check_in(other, new_claim(tags=TAGS))
    judge(runner, lacks=True)
    assert revision.jobs.get().state == Job.State.QUEUED
    assert jobs.assign(runner, new_claim(tags=TAGS)) is None
    assert admin_client.get("/api/v1/reviews/1/revisions/1").json()["waiting"][0]["lacks"] == []
    Runner.objects.filter(pk=other.pk).update(problem="Paused.")
    [wait] = admin_client.get("/api/v1/reviews/1/revisions/1").json()["waiting"]
    assert wait["lacks"] == [f"base:{revision.manifest.patch.base[:12]}"]
    judge(other, lacks=True)
    result = admin_client.get("/api/v1/reviews/1/revisions/1").json()
    assert (result["verdict"], result["is_finished"]) == ("incomplete", True)
    assert LACK in result["unchecked"]
    assert LACK in admin_client.get("/reviews/1/").text

    workflow.measure_again(revision, revision.author)
    judge(runner)
    assert progress_of(revision).verdict == "eligible"


def test_a_diff_whose_hunk_ends_inside_a_docstring_or_a_comment_is_shown(admin_user, admin_client):
    diff = diff_of(("a.py", "", 'def norm():\n    """Begins\n'), ("a.cu", "", "/* Begins\n"))
    workflow.submit(patch(diff, BASE, target=TARGET), admin_user)
    assert [file.added for file in admin_client.get("/reviews/1/").context["files"][:2]] == [2, 1]


def test_a_rejection_is_repeated_only_at_the_same_base(revision, runner, admin_user):
    judge(runner, "parity")
    again, later = (
        workflow.submit(patch(f"Subject: Again\n\n{diff_of(FASTER)}", base, target=TARGET), admin_user)
        for base in (BASE, "abcdef1")
    )
    assert (holds.earlier_rejection(again).revision, holds.earlier_rejection(later)) == (revision, None)


def test_a_patch_waits_for_its_claim_and_whoever_writes_that_is_an_author(user):
    manifest = (
        f'title = "Tune"\n[patch]\nbase = "{BASE}"\nkernels = ["rms_norm"]\nguessed = true\n[claim]\nshare = 0.25\n'
    )
    content = from_texts([("kernel.toml", manifest), ("change.diff", diff_of(FASTER))])
    kept = workflow.keep_patch(content, user, pull_request="https://example.org/pull/7")
    assert workflow.keep_patch(content, user, pull_request="https://example.org/pull/7") == kept
    assert Review.objects.count() == Job.objects.count() == 0

    reviewer = person("maintainer", Role.REVIEWER)
    client, url = browser(reviewer), kept.get_absolute_url()
    form = client.get(url).context["form"]
    assert (form["share"].value(), form["kernels"].value()) == (0.25, "rms_norm")
    assert TARGET in form.targets
    assert "tiny-cpu" not in form.targets
    typed = dict.fromkeys(["title", "hypothesis", "evidence", "risks", "falsifier"], "Words")
    typed |= {"operator": "rms_norm", "kernels": "rms_norm", "kind": "speedup", "target": TARGET, "share": "25%"}
    assert list(client.post(url, typed).context["form"].errors) == ["local_speedup"]
    assert not Review.objects.exists()
    assert client.post(url, typed | {"local_speedup": "2"}).url == client.get(url).url == "/reviews/1/"
    assert client.post(url, typed | {"local_speedup": "3"}).status_code == 400

    review = Review.objects.get()
    assert (review.author, review.latest().author, review.pull_request) == (user, reviewer, kept.pull_request)
    assert review.latest().manifest.patch.guessed
    assert review.latest().jobs.count() == 1
