import html
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from portal import workflow
from portal.jobs.models import Attempt, Job, Survey
from portal.reviews.heads import current_head
from portal.site import first_start
from portal.workflow import jobs, targets
from tests.evidence import record, survey
from tests.kernels import example
from tests.portal.reviewing import ALL_YES
from tests.portal.test_pages import text
from tests.runners import new_claim

PAGE = "/targets/tiny-cpu/heads/0/"


@pytest.fixture
def take(signed_in, api):
    def take():
        signed_in.post(f"{PAGE}measure")
        given = api("claim", new_claim()).json()
        assert (given["files"], given["head"]["target"]["name"]) == ({}, "tiny-cpu")
        return f"attempts/{given['attempt']}"

    return take


def test_a_survey_shows_its_progress_and_then_its_account(client, api, take):
    held = take()
    api(f"{held}/heartbeat", {"doing": "removing rope"})
    assert "Removing rope" in text(client, PAGE)
    assert [api(f"{held}/survey", survey("tiny-cpu@0")).status_code for _ in range(2)] == [204, 204]
    assert api(f"{held}/survey", survey("tiny-cpu@0", tokens_per_second=9)).status_code == 409
    assert (Job.objects.get().state, Survey.objects.count()) == ("done", 1)
    assert "former decoder on a made-up device" in text(client, PAGE)
    assert "1,234.5" in text(client, "/targets/tiny-cpu/")
    assert client.get(f"{PAGE}survey.json").json() == survey("tiny-cpu@0").model_dump(mode="json")


def test_the_account_fills_the_claim(client, api, take):
    api(f"{take()}/survey", survey("tiny-cpu@0"))
    link = html.unescape(re.search(r'href="(/reviews/new/\?[^"]+)"', text(client, PAGE))[1])
    form = client.get(link).context["form"]
    assert [form[name].value() for name in ("operator", "target", "share")] == ["rms_norm", "tiny-cpu", 0.2]


def test_a_survey_that_does_not_fit_the_job_is_refused(api, take):
    held = take()
    for wrong in (survey("tiny-cpu@1"), survey("tiny-cpu@0", hardware="h100")):
        assert api(f"{held}/survey", wrong).status_code == 409
    assert api(f"{held}/evidence", record("manifest")).status_code == 409
    assert api(f"{held}/survey", survey("tiny-cpu@0"), by="two").status_code == 404
    Attempt.objects.update(lease_until=timezone.now() - timedelta(seconds=1))
    jobs.sweep()
    assert api(f"{held}/survey", survey("tiny-cpu@0")).status_code == 409


def test_a_reviews_job_comes_first_and_takes_no_survey(signed_in, user, api):
    signed_in.post(f"{PAGE}measure")
    workflow.submit(example("rms_norm/c"), user)
    given = api("claim", new_claim()).json()
    assert given["files"]
    assert api(f"attempts/{given['attempt']}/survey", survey("tiny-cpu@0")).status_code == 409
    assert api("claim", new_claim(), by="two").json()["files"] == {}


def test_three_surveys_without_an_account_give_up_and_the_last_account_stays(client, api, take):
    api(f"{take()}/survey", survey("tiny-cpu@0"))
    for _ in range(3):
        api(f"{take()}/survey", survey("tiny-cpu@0", problem="Out of <memory>."))
    assert [job.state for job in Job.objects.order_by("pk")] == ["done", "given_up"]
    for words in ("Out of &lt;memory&gt;.", "Measured in", "Survey this baseline"):
        assert words in text(client, PAGE)


def test_a_head_has_one_survey_at_a_time_and_only_where_there_is_an_engine(signed_in):
    for name in ("qwen3-8b-h100", "qwen3-8b-h100", "qwen3-8b-h100x4"):
        signed_in.post(f"/targets/{name}/heads/0/measure")
    assert Job.objects.get().head == "qwen3-8b-h100@0"
    assert "Waits for a GPU runner" in text(signed_in, "/targets/qwen3-8b-h100/heads/0/")


def test_measuring_needs_an_account(client):
    assert client.post(f"{PAGE}measure").url.startswith("/accounts/login/")
    assert not Job.objects.exists()


def test_a_first_start_surveys_the_tiny_target():
    first_start.submit_examples()
    assert Job.objects.get(revision=None, state="queued").head == "tiny-cpu@0"


def test_a_new_baseline_drops_the_surveys_of_those_before_it(user, api, run):
    def accept(operator):
        revision = workflow.submit(example(f"{operator}/c"), user)
        run()
        workflow.save_checklist(revision, user, ALL_YES | {"one_hypothesis": "yes"})
        workflow.accept(revision, user)
        return revision.moves.get()

    def surveys():
        return list(Job.objects.filter(revision=None).order_by("pk").values_list("state", flat=True))

    first, _ = accept("rms_norm"), accept("silu_mul")
    assert surveys() == ["cancelled", "queued"]
    surveying = api("claim", new_claim()).json()["attempt"]
    targets.recheck(current_head(first.revision.target), user)
    rechecking = api("claim", new_claim(), by="two").json()["attempt"]
    targets.revert(first, user, "It hangs.")
    assert surveys() == ["cancelled", "cancelled", "queued"]
    assert api(f"attempts/{surveying}/heartbeat", {"doing": ""}).status_code == 409
    assert api(f"attempts/{rechecking}/heartbeat", {"doing": ""}, by="two").status_code == 409
