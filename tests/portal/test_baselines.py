"""Wherever a gain is shown, so is what it was measured against."""

import json

import pytest
from django.core.management import call_command

from kernels.targets import TARGETS
from portal import workflow
from portal.notifications.models import Delivery, Webhook
from portal.rejections.models import Cause
from portal.reviews.heads import current_head
from portal.reviews.models import Revision
from portal.workflow import jobs
from runner.ladder.rungs import TIMED_RUNGS
from runner.results.evidence import Status
from tests.evidence import A_VLLM, ladder_records, ratio, survey
from tests.kernels import on_target
from tests.people import program
from tests.portal.reviewing import ALL_YES, claim
from tests.portal.test_pages import text

TARGET = "tiny-vllm-cpu"
SENTENCE = (
    "Measured against stock vLLM 0.26.0 (torch.compile and CUDA graphs) as tiny-vllm-cpu@0, on a made-up device, "
    "serving a tiny Qwen3 in float32 with seeded random weights: 2 concurrent, 8 tokens in, 4 out."
)


@pytest.fixture
def judged(user, runner):
    def judged(name="rms_norm/c", engine=A_VLLM, stops_at=None, **microbenchmark):
        revision = workflow.submit(on_target(name, TARGET), user)
        attempt = claim(runner, "cpu")
        for each in ladder_records(stops_at, target=TARGET, submission=revision.submission_id, head=attempt.job.head):
            changes = {"engine": engine} if each.rung in TIMED_RUNGS and each.status is not Status.SKIPPED else {}
            changes |= microbenchmark if each.rung == "microbenchmark" else {}
            jobs.record(attempt, each.model_copy(update=changes))
        return Revision.objects.get(pk=revision.pk)

    return judged


def accept(revision, user):
    workflow.save_checklist(revision, user, ALL_YES)
    workflow.accept(revision, user)


def test_pages_exports_the_api_and_webhooks_give_the_same_sentence(client, user, judged):
    Webhook.objects.create(url="https://hooks.invalid/", secret="whsec_AAAA", kinds=["run_finished"])
    revision = judged()
    accept(revision, user)
    pages = [revision.get_absolute_url(), "/", "/insights/", "/operators/rms_norm/", f"/targets/{TARGET}/"]
    for path in (*pages, f"/targets/{TARGET}/heads/1/", "/reviews/1/badge.svg"):
        assert SENTENCE in text(client, path), path
    for path in ("/", "/insights/"):
        assert SENTENCE in client.get(path, {"format": "csv"}).getvalue().decode()
    assert SENTENCE in client.get("/reviews/1/export.md").text.replace("\u2060", "")
    assert "accepted 1.200× over tiny-vllm-cpu@0 in vLLM 0.26.0<" in text(client, "/reviews/1/badge.svg")
    assert "1 accepted kernel: <b>1.200×</b> over vLLM 0.26.0." in text(client, "/targets/")
    result = program().get("reviews/1/revisions/1").json()
    assert (result["baseline"], result["gain"]["value"]) == (SENTENCE, pytest.approx(1.2))
    assert program().get("reviews/1/revisions").json()["results"][0]["baseline"] == SENTENCE
    assert program().get(f"targets/{TARGET}").json()["head"]["moves"][0]["baseline"] == SENTENCE
    assert json.loads(Delivery.objects.get().body)["data"]["revision"]["baseline"] == SENTENCE


def test_a_timing_from_before_engines_is_said_to_be_of_the_former_decoder(client, user, revision, run):
    run()
    Revision.objects.update(baseline="", engine="")
    call_command("migrate", verbosity=0)
    revision.refresh_from_db()
    assert (revision.verdict, revision.engine) == ("eligible", "Headroom's former decoder")
    assert "no gain in vLLM or transformers" in text(client, revision.get_absolute_url())
    accept(revision, user)
    assert "not gains over stock transformers" in text(client, "/targets/tiny-cpu/")


def test_gains_over_different_baselines_are_not_multiplied_or_ranked_in_silence(client, user, judged):
    accept(judged(), user)
    lacking = A_VLLM.model_copy(update={"missing": ["FlashInfer"]})
    second = judged("silu_mul/c", lacking)
    assert "with the accepted kernels of tiny-vllm-cpu@1" in second.baseline
    assert second.baseline.endswith("It lacked FlashInfer, which a usual installation has.")
    accept(second, user)
    assert current_head(second.target).engines == ["vLLM 0.26.0", "vLLM 0.26.0 without FlashInfer"]
    for path in ("/targets/", f"/targets/{TARGET}/"):
        assert "multiplies gains over different baselines" in text(client, path)
    judged(engine=A_VLLM.model_copy(update={"version": "0.32.0"}))
    hub = text(client, "/operators/rms_norm/")
    assert ("in vLLM 0.26.0, timed" in hub, "in vLLM 0.32.0, timed" in hub) == (True, True)


def test_a_seat_that_breaks_a_fusion_is_rejected_for_that(client, judged):
    timings = {"operator_seconds": ratio(0.6), "removal_seconds": ratio(1.02), "is_from_profile": True}
    revision = judged(stops_at="microbenchmark", **timings, fused=["triton_<rope>_0"], split_off=["triton_copy_1"])
    assert revision.rejection.cause == Cause.FUSED
    assert "against tiny-vllm-cpu@0 in vLLM 0.26.0" in revision.rejection.conclusion
    page = text(client, revision.get_absolute_url())
    for words in (
        "The engine already fuses this.",
        "in triton_&lt;rope&gt;_0",
        "also run triton_copy_1",
        "whole region",
    ):
        assert words in page
    assert SENTENCE in text(client, "/rejections/", cause="fused")
    assert SENTENCE in client.get("/rejections/", {"format": "csv"}).getvalue().decode()
    assert program().get("rejections").json()["results"][0]["baseline"] == SENTENCE


def test_a_kernel_that_wins_its_region_is_not_said_to_lose_to_a_fusion(client, judged):
    revision = judged(operator_seconds=ratio(2), fused=["triton_0"], split_off=["triton_copy_1"])
    page = text(client, revision.get_absolute_url())
    assert ("already fuses this." in page, "also run triton_copy_1" in page) == (False, True)


def test_with_nothing_timed_the_sentence_says_what_would_be_the_baseline(user):
    revision = workflow.submit(on_target("rms_norm/triton", "qwen3-8b-vllm-h200"), user)
    result = program().get("reviews/1/revisions/1").json()
    assert result["baseline"].startswith("Nothing was timed. The baseline would be stock vLLM as qwen3-8b-vllm-h200@0")
    assert (result["gain"], revision.baseline) == (None, "")


def test_a_survey_names_its_engine(client, runner):
    jobs.enqueue_survey(current_head(TARGETS[TARGET]))
    jobs.record_survey(claim(runner, "cpu"), survey(f"{TARGET}@0", engine=A_VLLM))
    for path in (f"/targets/{TARGET}/", f"/targets/{TARGET}/heads/0/", "/operators/rms_norm/"):
        assert "vLLM 0.26.0" in text(client, path)
