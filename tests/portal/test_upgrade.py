"""A database from before heads moved."""

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from portal import workflow
from portal.jobs.queries import progress_of
from portal.reviews.heads import current_head
from portal.reviews.models import Revision
from tests.evidence import ladder_records
from tests.kernels import example
from tests.portal.test_decisions import post
from tests.portal.test_pages import text
from tests.runners import new_claim

RELEASED = [("reviews", "0001_initial"), ("jobs", "0001_initial")]
ANSWERS = dict.fromkeys(["runs", "shapes", "semantics", "like", "faster"], "yes") | {"fallback": "n/a"}


def fill(apps, user):
    """An accepted review, an eligible one and a queued one."""

    def add(model, **values):
        return apps.get_model(model).objects.create(**values)

    kernel, runner = example("rms_norm/c"), add("jobs.Runner", name="old", token_hash="0")
    stored = add("reviews.Submission", digest=kernel.digest, files=dict(kernel.files))
    for state, job_state in (("accepted", "done"), ("open", "done"), ("open", "queued")):
        review = add("reviews.Review", operator="rms_norm", author_id=user.pk, state=state)
        revision = add("reviews.Revision", review=review, number=1, submission=stored, target_name="tiny-cpu")
        job = add("jobs.Job", revision=revision, head="tiny-cpu@0", hardware="cpu", state=job_state)
        if job_state == "done":
            attempt = add("jobs.Attempt", job=job, runner=runner, state="done", lease_until=timezone.now())
            for record in ladder_records(submission=kernel.digest):
                add("jobs.Evidence", attempt=attempt, rung=record.rung, data=record.model_dump(mode="json"))
        if job_state == "done":
            add("reviews.Checklist", revision=revision, reviewer_id=user.pk, answers=ANSWERS, one_hypothesis=True)
        if state == "accepted":
            add("reviews.Decision", revision=revision, reviewer_id=user.pk, outcome=state, conclusion="Worth having.")


@pytest.mark.django_db(transaction=True)
def test_its_reviews_stay_as_they_were_and_carry_on(signed_in, user, api):
    executor = MigrationExecutor(connection)
    executor.migrate([("targets", None), *RELEASED])
    try:
        fill(executor.loader.project_state(RELEASED).apps, user)
    finally:
        call_command("migrate", verbosity=0)

    accepted, eligible, queued = Revision.objects.order_by("pk")
    assert [event.kind for event in accepted.review.events.all()] == ["submitted", "accepted"]
    assert accepted.checklists.get().status.is_complete
    for words in ("It holds on tails, strides", "checklist version 1", "Worth having.", "The same code was run"):
        assert words in text(signed_in, accepted.get_absolute_url())
    assert workflow.blockers(eligible, user) == []
    assert "Checklist version 1" in text(signed_in, eligible.get_absolute_url())
    assert api("claim", new_claim()).json()["files"] == queued.submission.files
    assert post(signed_in, eligible, "accept").status_code == 302
    assert [move.revision for move in current_head(accepted.target).seated] == [eligible]
    assert progress_of(accepted).verdict == "eligible"
    assert "is in none" in text(signed_in, accepted.get_absolute_url())
    assert list(signed_in.get("/targets/tiny-cpu/").context["outside"]) == [accepted]
