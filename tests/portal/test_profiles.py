import html
import re
from urllib.parse import parse_qsl

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.template.loader import render_to_string

from kernels import operators
from kernels.targets import TARGETS
from portal.audit.models import Entry
from portal.profiles import reader, services
from portal.profiles.models import Assignment, Profile
from portal.reviews.heads import current_head
from portal.workflow import jobs
from runner.results.breakdown import OperatorShare, Phase, StepBreakdown
from runner.results.ceiling import Interval
from runner.results.evidence import Roofline
from tests import evidence
from tests.portal.reviewing import claim as claim_job
from tests.traces import SAMPLES, STEP, kernel, kernel_sum, ncu, needs_samples, timeline, trace

IDLE = timeline(gap=500)


@pytest.fixture(autouse=True)
def _home(settings, tmp_path):
    settings.HOME = tmp_path


@pytest.fixture
def later(monkeypatch):
    """Every upload waits for the reader."""
    monkeypatch.setattr(services, "INLINE_BYTES", 0)


def upload(client, content=IDLE, **fields):
    file = SimpleUploadedFile("trace.json", content.encode() if isinstance(content, str) else content)
    return client.post("/profiles/new/", {"file": file, **fields}, follow=True)


def claims(text, form="claim"):
    links = dict.fromkeys(re.findall(rf'href="/reviews/{form}/\?(.*?)"', text))
    return [dict(parse_qsl(html.unescape(query))) for query in links]


def figures(text):
    return {each["operator"]: (each.get("share"), each.get("local_speedup")) for each in claims(text)}


def assign(client, kernels, operator):
    return client.post(
        f"/profiles/{Profile.objects.get().pk}/assign", {"kernels": kernels, "operator": operator}, follow=True
    )


def test_an_upload_shows_unmatched_time_first_and_then_the_answer_and_claims(signed_in, tmp_path):
    page = upload(signed_in, timeline(gap=500), target="qwen3-8b-vllm-h200").text
    assert page.index("80.0% of the kernel time is unmatched") < page.index("Gaps outweigh kernels")
    assert "kernel<script>" not in page
    assert {name: share for name, (share, _) in figures(page).items() if share} == {
        "attention": "0.0333",
        "rms_norm": "0.02",
        "silu_mul": "0.0133",
    }
    assert {claim["target"] for claim in claims(page)} == {"qwen3-8b-vllm-h200"}
    saved = signed_in.get(f"/profiles/{Profile.objects.get().pk}/account.json").json()
    assert (saved["kernel_us"], saved["share_of"], saved["unmatched_fraction"]) == (1000, "step", 0.8)
    assert re.search("Gaps outweigh kernels.* 80.0% of the kernel time is unmatched", signed_in.get("/profiles/").text)
    assert not list(tmp_path.glob("profiles/*"))


def test_a_summary_shows_no_gaps_and_gives_upper_bounds(signed_in):
    page = upload(signed_in, kernel_sum()).text
    assert "only upper bounds" in page
    assert "part-gaps" not in page
    assert "--cuda-graph-trace=node" in page
    first = claims(page)[0]
    assert (first["operator"], first["share"], "f is an upper bound" in first["evidence"]) == ("attention", "0.1", True)


def test_a_report_that_graphs_have_emptied_asks_for_another(signed_in):
    page = upload(signed_in, kernel_sum(calls={"nvjet_tst_128x8": 1}, times=STEP | {"my_fused_kernel<script>": 1})).text
    assert "Record again with <code>nsys profile --cuda-graph-trace=node" in page
    assert not any("share" in claim for claim in claims(page))


def test_ncu_fills_in_s_and_leaves_f_to_the_targets_survey(signed_in, runner):
    page = upload(signed_in, ncu(("rms_norm", 7, 25)), target="tiny-cpu")
    assert "cannot give a share" in page.text
    assert figures(page.text) == {"rms_norm": (None, "4.0")}
    jobs.enqueue_survey(head := current_head(TARGETS["tiny-cpu"]))
    jobs.record_survey(claim_job(runner, "cpu"), survey := evidence.survey(head.name))
    share = next(row.share.value for row in survey.breakdown.operators if row.operator == "rms_norm")
    found = claims(signed_in.get(page.redirect_chain[-1][0]).text)
    assert [each.get("share") for each in found] == [None, str(share)]
    assert found[1]["evidence"].endswith("f is from the survey of tiny-cpu@0.")


def test_a_claim_names_a_target_that_calls_its_operator_on_the_profiles_gpu(signed_in):
    page = upload(signed_in, ncu(("topk_softmax", 7, 25)), target="qwen3-8b-vllm-h100").text
    assert claims(page)[0]["target"] == "qwen3-30b-a3b-vllm-h100"
    assert "qwen3-8b-vllm-h100 does not call it" in page
    on_h200 = trace(kernel("rope", 0, 1), deviceProperties=[{"id": 0, "name": "NVIDIA H200"}])
    assert claims(upload(signed_in, on_h200).text)[0]["target"] == "qwen3-8b-vllm-h200"


@needs_samples
def test_every_sample_leads_to_a_claim_from_its_answer(signed_in, monkeypatch):
    monkeypatch.setattr(services, "INLINE_SECONDS", 60)
    monkeypatch.setattr(services, "INLINE_CHARACTERS", 2**26)
    for path in (path for folder in ("kineto_trace", "nsys", "ncu") for path in (SAMPLES / folder).iterdir()):
        first = claims(upload(signed_in, path.read_bytes()).text.partition("</section>")[0])[0]
        assert operators.spec(first["operator"]).served(TARGETS[first["target"]])
        is_ncu = path.parent.name == "ncu"
        assert ("share" in first, first.get("local_speedup")) == (not is_ncu, "5.08" if is_ncu else None)


def test_an_assignment_is_kept_marked_logged_and_undone(signed_in, user):
    before = figures(upload(signed_in, timeline()).text)
    address = Profile.objects.get().get_absolute_url()
    assign(signed_in, [0, 1], "gated_mlp")
    page = assign(signed_in, [0, 1], "gated_mlp").text
    assert figures(page)["gated_mlp"] == ("0.8", None)
    assert f"assigned by {user}" in page
    assert "unmatched" not in signed_in.get("/profiles/").text
    assert [each["is_assigned"] for each in signed_in.get(f"{address}account.json").json()["kernels"][:3]] == [
        True,
        True,
        False,
    ]
    assert figures(signed_in.post(f"{address}unassign", {"kernels": [0, 1]}, follow=True).text) == before
    logged = Entry.objects.filter(path=address).order_by("pk")
    assert [(entry.actor, entry.text) for entry in logged] == [
        (user.username, "assigned 2 kernels of the profile “trace.json” to gated_mlp"),
        (user.username, "undid the assignment of 2 kernels of the profile “trace.json”"),
    ]


@pytest.mark.parametrize(
    ("kernels", "operator", "message"),
    [([], "rope", "Tick at least one"), ([1, 5], "rope", "no such kernel"), ([1], "gemm", "Choose an operator")],
)
def test_a_bad_assignment_changes_nothing_and_keeps_the_ticks(signed_in, kernels, operator, message):
    upload(signed_in, timeline())
    refused = assign(signed_in, kernels, operator)
    assert (refused.status_code, message in refused.text, Assignment.objects.exists()) == (400, True, False)
    assert refused.text.count(" checked>") == bool(kernels)


def test_a_profile_of_an_earlier_release_opens_and_takes_assignments(signed_in):
    upload(signed_in, ncu(("gemv", 7, 25)))
    profile = Profile.objects.get()
    del profile.data["longest_gap_us"], profile.data["missing_fraction"], profile.data["operators"][0]["is_assigned"]
    profile.data["kernels"] = [{"name": "gemv", "operator": "gemm", "calls": 1, "total_us": 7}]
    profile.save()
    assert figures(assign(signed_in, [0], "lm_head").text) == {"lm_head": (None, "4.0")}


def test_a_survey_needs_nothing_but_its_account():
    def row(operator, share, distance):
        interval = Interval(share, share - 0.01, share + 0.01)
        return OperatorShare(operator=operator, share=interval, method="removal", calls=9, distance=distance)

    breakdown = StepBreakdown(
        source="survey",
        phases=[
            Phase(name="prefill", seconds={"kernels": 9, "gaps": 1}),
            Phase(name="decode", steps=2, seconds={"kernels": 1, "gaps": 3}),
        ],
        operators=[row("gated_mlp", 0.4, 0.9), row("rms_norm", 0.13, 2.5)],
        roofline=Roofline(bytes_per_second=3e12, flops_per_second=7e14, launch_seconds=2e-6),
        tokens_per_second=584,
        compile_gain=Interval(1.15, 1.1, 1.2),
    )
    page = render_to_string("breakdowns/breakdown.html", {"breakdown": breakdown})
    for text in ("Kernels hold 71.4%", "Gaps outweigh", "by removal", "12.0% to 14.0%", "3,000.0", "584.0", "1.150×"):
        assert text in page
    assert [(claim["operator"], claim.get("local_speedup"), "target" in claim) for claim in claims(page, "new")] == [
        ("rms_norm", "2.5", False),
        ("gated_mlp", None, False),
    ]


def test_a_small_bad_file_is_refused_on_the_form(signed_in, tmp_path):
    assert "cut short" in upload(signed_in, IDLE[:-9]).text
    assert not Profile.objects.exists()
    assert not list(tmp_path.glob("profiles/*"))


def test_a_small_file_that_takes_long_is_left_to_the_reader(signed_in, monkeypatch):
    monkeypatch.setattr(services, "INLINE_SECONDS", -1)
    assert "data-poll" in upload(signed_in).text
    assert Profile.objects.get().path.read_text() == IDLE


@pytest.mark.parametrize(("content", "outcome"), [(IDLE, "Gaps outweigh"), ("a,b\n", "This is not a PyTorch")], ids=len)
def test_the_reader_ends_the_wait(signed_in, later, tmp_path, content, outcome):
    upload(signed_in, content)
    profile = Profile.objects.get()
    services.record_progress(profile, 40)
    assert "40%" in signed_in.get(profile.get_absolute_url()).text
    assert signed_in.get(f"/profiles/{profile.pk}/account.json").status_code == 404
    reader.read_next()
    page = signed_in.get(profile.get_absolute_url()).text
    assert outcome in page
    assert "data-poll" not in page
    assert str(tmp_path) not in page
    assert not profile.path.exists()


def test_a_reader_that_keeps_dying_gives_up(signed_in, later, monkeypatch):
    upload(signed_in)
    monkeypatch.setattr(reader, "runner_command", lambda *_: (["false"], None))
    for _ in range(services.MAX_CRASHES):
        assert Profile.objects.get().state == "reading"
        reader.read_next()
    assert Profile.objects.get().state == "failed"


def test_only_its_owner_deletes_a_profile(signed_in, later, user, django_user_model):
    upload(signed_in)
    profile = Profile.objects.get()
    signed_in.force_login(django_user_model.objects.create_user("other"))
    assert signed_in.post(f"/profiles/{profile.pk}/delete").status_code == 403
    signed_in.force_login(user)
    signed_in.post(f"/profiles/{profile.pk}/delete")
    assert not services.record_progress(profile, 50)
    assert not profile.path.exists()


def test_only_a_signed_in_upload_may_be_large(client, user, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 1000
    large = IDLE + " " * 2000
    refused = upload(client, large)
    assert (refused.status_code, "sign in" in refused.text) == (413, True)
    client.force_login(user)
    assert client.post("/reviews/new/", {"upload": SimpleUploadedFile("k.zip", large.encode())}).status_code == 413
    assert "Gaps outweigh" in upload(client, large).text
