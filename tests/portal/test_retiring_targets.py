from dataclasses import replace

import pytest

from kernels.targets import TARGETS
from portal import workflow
from portal.audit.models import Entry
from portal.bundles import services as imports
from portal.bundles.exporting import bundle_of
from portal.jobs.models import Attempt, Job, Survey
from portal.jobs.queries import survey_progress
from portal.people import tokens
from portal.profiles.models import Profile
from portal.reviews.checklists.template import template_for
from portal.reviews.heads import Head, current_head
from portal.targets.queries import all_targets, find_target
from portal.workflow import jobs, retirement, targets
from portal.workflow.errors import NotAllowed
from runner.worker.protocol import Assignment
from tests import evidence
from tests.kernels import example
from tests.runners import new_claim

MINE = replace(TARGETS["tiny-cpu"], name="mine")


@pytest.fixture(autouse=True)
def _made(_database, user):
    targets.make(MINE, user)


def kernel(operator="rms_norm"):
    return example(f"{operator}/c", ('"tiny-cpu"', '"mine"'))


def audit():
    return [each.text for each in Entry.objects.filter(kind="data").order_by("pk")]


def test_a_target_that_takes_a_removed_name_inherits_nothing(signed_in, user, api):
    first = Assignment.model_validate(api("claim", new_claim()).json()).attempt
    jobs.record_survey(Attempt.objects.get(pk=first), evidence.survey("mine@0"))
    targets.survey(Head(MINE), user)
    running = Assignment.model_validate(api("claim", new_claim()).json()).attempt
    profile = Profile.objects.create(owner=user, title="a profile", target="mine", size=1)

    assert "cannot be undone" in signed_in.get("/targets/mine/remove/").text
    assert signed_in.post("/targets/mine/remove/").url == "/targets/"
    assert (signed_in.get("/targets/mine/").status_code, Job.objects.count()) == (404, 0)

    targets.make(other := replace(MINE, margin=0.5), user)
    assert api(f"attempts/{running}/heartbeat", {}).status_code == 404
    assert api(f"attempts/{running}/survey", evidence.survey("mine@0")).status_code == 404
    assert (survey_progress(Head(other)).latest, Survey.objects.count()) == (None, 0)
    assert Assignment.model_validate(api("claim", new_claim()).json()).head.target == other
    assert Profile.objects.get(pk=profile.pk).target == ""
    made, removed = (f"{verb} the target “mine”" for verb in ("made", "removed"))
    assert audit() == [made, "asked for a survey of mine@0", "made the profile “a profile”", removed, made]


def test_removing_a_target_leaves_the_surveys_of_one_whose_name_begins_alike(user):
    targets.make(replace(MINE, name="mine-too"), user)
    retirement.remove("mine", user)
    assert [job.head for job in Job.objects.all()] == ["mine-too@0"]


@pytest.mark.parametrize("is_draft", [False, True])
def test_a_target_that_a_claim_has_named_is_not_removed(signed_in, user, is_draft):
    assert "/targets/mine/remove/" in signed_in.get("/targets/mine/").text
    if is_draft:
        review = workflow.file_claim(user, title="An idea", operator="rms_norm", claim=kernel().manifest.claim)
    else:
        review = workflow.submit(kernel(), user).review
    workflow.withdraw(review, user)
    assert "/targets/mine/remove/" not in signed_in.get("/targets/mine/").text
    assert "Archive it instead" in signed_in.post("/targets/mine/remove/", follow=True).text
    assert find_target("mine") == MINE


def test_an_archived_target_takes_nothing_new_and_keeps_what_it_has(signed_in, user, run):
    revision = workflow.submit(kernel(), user)
    assert "<b>Archived</b> on" in signed_in.post("/targets/mine/archive", follow=True).text
    for refused in (
        lambda: workflow.submit(kernel("silu_mul"), user),
        lambda: workflow.file_claim(user, title="An idea", operator="rms_norm", claim=kernel().manifest.claim),
        lambda: workflow.amend_claim(revision.review, user, title="Reworded", claim=kernel().manifest.claim),
        lambda: targets.survey(Head(MINE), user),
    ):
        with pytest.raises(NotAllowed, match="mine is archived"):
            refused()
    for page in ("/targets/", "/reviews/new/", "/reviews/claim/", "/profiles/new/"):
        assert '"mine"' not in (html := signed_in.get(page).text)
        assert "/targets/mine/" not in html
    assert "/targets/mine/" in signed_in.get("/targets/?archived").text
    assert 'value="mine" selected>mine (archived)' in signed_in.get(f"/reviews/{revision.review_id}/revise/").text

    run()
    workflow.save_checklist(revision, user, dict.fromkeys(template_for(revision).points, "yes"), {})
    workflow.accept(revision, user, "Good.")
    assert (current_head(MINE).number, Job.objects.filter(state__in=Job.PENDING).count()) == (1, 0)
    for page in (revision.get_absolute_url(), "/targets/mine/heads/1/", "/targets/mine/heads/1/head.json", "/"):
        assert signed_in.get(page).status_code == 200
    imports.add(bundle_of([], target="mine"), name="elsewhere")
    assert current_head(find_target("mine~elsewhere")).number == 1

    signed_in.post("/targets/mine/restore")
    assert workflow.submit(kernel("silu_mul"), user).target == all_targets()["mine"]
    assert [each for each in audit() if "“mine”" in each][1:] == [
        f"{verb} the target “mine”" for verb in ("archived", "restored")
    ]


def test_the_api_archives_restores_and_removes(client, user):
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {tokens.create(user, 'test')[1]}"

    def listed(query=""):
        return [each["name"] for each in client.get(f"/api/v1/targets?{query}").json()["results"]]

    assert client.post("/api/v1/targets/mine/archive").json()["is_archived"]
    assert ("mine" in listed(), listed("is_archived=true")) == (False, ["mine"])
    assert client.post("/api/v1/targets/mine/heads/0/survey").status_code == 409
    assert not client.post("/api/v1/targets/mine/restore").json()["is_archived"]
    assert client.post("/api/v1/targets/mine/restore").status_code == 409
    assert client.delete("/api/v1/targets/tiny-cpu").json()["error"] == "tiny-cpu is built in, and stays."
    assert [client.delete("/api/v1/targets/mine").status_code for _ in range(2)] == [204, 404]
