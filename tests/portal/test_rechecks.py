"""The range in which an accepted kernel serves, and checking it again."""

import io
import json
import zipfile

import pytest

from kernels.checked import CheckedRange
from kernels.heads import Head
from kernels.targets import TARGETS
from portal import workflow
from portal.bundles import exporting, services
from portal.jobs.models import Job
from portal.jobs.queries import progress_of
from portal.notifications.models import Notification
from portal.rejections.models import Rejection
from portal.reviews.heads import current_head, imported_heads
from portal.reviews.models import Revision
from portal.workflow import targets
from runner import cli
from runner.ladder.rungs import LADDER, TIMED_RUNGS
from runner.results.evidence import Status
from runner.worker.protocol import Assignment
from tests.commands import command
from tests.people import program
from tests.portal.reviewing import ALL_YES
from tests.portal.test_pages import text
from tests.portal.test_versions import from_before_versions
from tests.runners import new_claim

TINY, HEAD = TARGETS["tiny-cpu"], "/targets/tiny-cpu/heads/1/"
NEAR = CheckedRange(sizes={"tokens": 1234}, products={"tokens*hidden": 5678}, extents={"x": 9012})
FAR = CheckedRange(sizes={"tokens": 7654321})


@pytest.fixture
def accepted(revision, run, user):
    run(checked=NEAR)
    workflow.save_checklist(revision, user, ALL_YES)
    workflow.accept(revision, user)
    Job.objects.filter(revision=None).update(state="cancelled")  # The survey of the new head.
    return revision


def in_the_wheel(client, name):
    with zipfile.ZipFile(io.BytesIO(client.get(f"{HEAD}any.whl").content)) as wheel:
        return wheel.read(f"head_tiny_cpu/{name}").decode()


def served_tokens(client):
    return json.loads(in_the_wheel(client, "checked.json"))["01_rms_norm"]["sizes"]["tokens"]


def test_the_range_is_stated_and_goes_into_the_head(accepted, client):
    for page in (accepted.get_absolute_url(), HEAD, f"/reviews/{accepted.review_id}/export.md"):
        assert "tokens = 1,234; tokens × hidden = 5,678; 9,012 elements of x" in text(client, page)
    assert program().get(f"reviews/{accepted.review_id}/revisions/1").json()["checked"] == dict(NEAR)
    head = Head.model_validate_json(client.get(f"{HEAD}head.json").content)
    assert (head.checks_of(accepted.submission.content).range, served_tokens(client)) == (NEAR, 1234)


def test_a_job_with_only_the_timed_rungs_is_given_the_range(revision, run, user, api):
    run(checked=NEAR)
    workflow.measure_again(revision, user)
    given = Assignment.model_validate(api("claim", new_claim()).json())
    assert (given.first_rung, given.checked) == (TIMED_RUNGS[0], NEAR)


def test_a_pass_gives_an_old_kernel_its_new_range(accepted, signed_in, run):
    from_before_versions()
    Revision.objects.update(checks_data=None)
    assert (served_tokens(signed_in), "weaker than today" in text(signed_in, HEAD)) == (2**16 + 1, True)
    before = progress_of(accepted).rungs
    for _ in range(2):
        signed_in.post(f"{HEAD}recheck")
    assert "Recheck: queued" in text(signed_in, HEAD)
    job = run(checked=FAR).job
    assert (job.rungs, job.head, job.state) == (LADDER.checks, "tiny-cpu@0", "done")
    assert not Job.objects.filter(state__in=Job.PENDING).exists()
    assert (served_tokens(signed_in), "It passed a recheck" in text(signed_in, HEAD)) == (7654321, True)
    assert progress_of(accepted).rungs == before


def test_a_failure_is_shown_wherever_the_wheel_is_and_changes_no_decision(
    accepted, user, client, run, tmp_path, capsys
):
    assert program(user).send("targets/tiny-cpu/heads/1/recheck", {}).json()["kernels"][0]["activity"] == "Queued"
    run("boundaries", checked=FAR)
    assert "1 to recheck" in command("recheck", "tiny-cpu")
    run(checked=NEAR)  # A later pass does not undo it.
    for page in (
        HEAD,
        "/targets/tiny-cpu/",
        "/targets/",
        accepted.get_absolute_url(),
        f"/reviews/{accepted.review_id}/badge.svg",
    ):
        assert "failed a recheck" in text(client, page)
    assert "--through boundaries" in text(client, accepted.get_absolute_url())
    assert "At boundaries" in program().get("targets/tiny-cpu").json()["head"]["seated"][0]["recheck_failure"]
    assert "failed a recheck" in in_the_wheel(client, "README.md")
    (file := tmp_path / "head.json").write_bytes(client.get(f"{HEAD}head.json").content)
    assert cli.main("headroom", ["package", str(file), "--into", str(tmp_path)]) == 0
    assert "failed a recheck" in capsys.readouterr().err
    assert Notification.objects.filter(user=user, headline__contains="failed a recheck at boundaries").exists()
    accepted = Revision.objects.get()
    assert (accepted.verdict, accepted.review.state, Rejection.objects.count()) == ("eligible", "accepted", 0)
    targets.revert(accepted.moves.get(), user, "It failed.")
    assert "failed a recheck" not in text(client, "/targets/tiny-cpu/heads/2/")


@pytest.mark.parametrize(("status", "attempts"), [(Status.SKIPPED, 1), (Status.INVALID, 3)])
def test_a_recheck_that_cannot_tell_changes_nothing(accepted, user, client, run, status, attempts):
    targets.recheck(current_head(TINY), user)
    for _ in range(attempts):
        run("numerics", status=status, checked=FAR)
    assert (served_tokens(client), "could not tell. At numerics" in text(client, HEAD)) == (1234, True)


def test_a_bundle_carries_rechecks(accepted, user, run):
    for stops_at in (None, "numerics"):
        targets.recheck(current_head(TINY), user)
        run(stops_at, checked=FAR)
    services.add(exporting.bundle_of(name="team"))
    [imported] = imported_heads()
    assert imported.content.checks == current_head(TINY).content.checks
    assert (imported.failed[0].revision.checks.range, imported.failed[0].revision.verdict) == (FAR, "eligible")
    with pytest.raises(workflow.NotAllowed):
        targets.recheck(imported, user)


def test_the_command_names_the_targets():
    assert "tiny-cpu" in command("recheck", "tiny", status=2)
    assert "nothing to recheck" in command("recheck")
