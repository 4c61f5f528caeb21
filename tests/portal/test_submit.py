import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from benchmarks.corpus import EXAMPLES
from kernels.submission import MAX_BYTES
from portal import workflow
from portal.jobs.models import Job
from portal.jobs.queries import progress_of
from portal.reviews.models import Revision
from runner.results.evidence import Status
from tests.kernels import example
from tests.portal.reviewing import blocking, revise

NEW = "/reviews/new/"
KERNEL = example("rms_norm/triton")


def shown(response):
    """What a browser would send back from the form on this page."""
    panes = response.context["panes"]
    fields = [*response.context["form"], *panes.management_form, *(field for pane in panes for field in pane)]
    return {field.html_name: field.value() for field in fields if field.value() not in (None, False)} | {
        "form-INITIAL_FORMS": panes.initial_form_count()
    }


def uploads(files):
    return [SimpleUploadedFile(name, text.encode()) for name, text in files.items()]


@pytest.fixture
def filled(signed_in):
    return shown(signed_in.get(NEW, {"example": "rms_norm/triton"}))


def test_submitting_needs_an_account(client):
    assert client.post(NEW, {"upload": uploads(KERNEL.files)}).url.startswith("/accounts/login/")
    assert not Revision.objects.exists()


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_goes_through_the_form_unchanged(signed_in, name):
    signed_in.post(NEW, shown(signed_in.get(NEW, {"example": name})))
    stored, original = Revision.objects.get().submission.content, example(name)
    assert stored.manifest == original.manifest
    assert {**stored.files, "kernel.toml": ""} == {**original.files, "kernel.toml": ""}


def test_a_gpu_target_gets_a_job_for_its_gpu_and_one_for_any_cpu(signed_in, filled):
    signed_in.post(NEW, filled)
    assert [job.hardware for job in Job.objects.order_by("pk")] == ["h100", "cpu"]


def test_an_uploaded_folder_is_stored_as_it_is(signed_in):
    signed_in.post(NEW, {"upload": uploads(KERNEL.files)})
    assert Revision.objects.get().submission_id == KERNEL.digest


def test_loading_files_fills_the_form_and_submits_nothing(signed_in):
    page = signed_in.post(NEW, {"load": "", "upload": SimpleUploadedFile("k.ZIP", KERNEL.to_zip("k"))})
    assert (shown(page)["share"], shown(page)["form-0-text"]) == (0.03, KERNEL.files["kernel.py"])
    assert not Revision.objects.exists()


def test_an_uploaded_file_replaces_its_pane_and_keeps_the_claim(signed_in, filled):
    signed_in.post(NEW, filled | {"upload": uploads({"kernel.py": "rms_norm = None\r\n"})})
    revision = Revision.objects.get()
    assert (revision.submission.files["kernel.py"], revision.manifest) == ("rms_norm = None\n", KERNEL.manifest)


def test_figures_may_be_typed_with_their_units(signed_in, filled):
    signed_in.post(NEW, filled | {"share": "3 %", "local_speedup": "1.5x", "entry": "", "hardware": ""})
    assert Revision.objects.get().manifest == KERNEL.manifest


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("share", "13", "0.13 for 13%"),
        ("share", "0,13", "a point for decimals"),
        ("hypothesis", " ", "required"),
        ("dtypes", ["float32"], "serves bfloat16"),
        ("dims", "hidden: 5", "not valid TOML"),
        ("dims", "hidden = { most = 5 }", "not a known key"),
        ("entry", "other.py:f", "not among the files"),
    ],
)
def test_a_mistake_is_shown_at_its_field_and_nothing_is_lost(signed_in, filled, field, value, words):
    page = signed_in.post(NEW, filled | {field: value})
    assert page.status_code == 400
    assert words in page.context["form"].errors[field][0]
    assert shown(page)["form-0-text"] == KERNEL.files["kernel.py"]
    assert not Revision.objects.exists()


def test_a_broken_uploaded_manifest_can_be_mended_in_place(signed_in):
    broken = {**KERNEL.files, "kernel.toml": KERNEL.files["kernel.toml"].replace("0.03", "13")}
    page = signed_in.post(NEW, {"upload": uploads(broken)})
    assert "claim.share" in page.context["form"].non_field_errors()[0]
    signed_in.post(NEW, shown(page) | {"form-1-text": KERNEL.files["kernel.toml"]})
    assert Revision.objects.get().submission_id == KERNEL.digest


def test_an_empty_kernel_is_refused(signed_in, filled):
    page = signed_in.post(NEW, filled | {"form-0-text": " "})
    assert "empty" in page.context["form"].errors["entry"][0]


def test_too_much_source_is_refused_and_kept_in_the_form(signed_in, filled):
    page = signed_in.post(NEW, filled | {"form-0-text": "#" * MAX_BYTES + "!"})
    assert "at most" in page.context["form"].non_field_errors()[0]
    assert shown(page)["form-0-text"].endswith("#!")


def test_a_new_revision_starts_from_the_last_and_takes_its_place_in_the_queue(signed_in, revision):
    url = f"/reviews/{revision.review_id}/revise/"
    signed_in.post(url, shown(signed_in.get(url)) | {"share": "0.1"})
    assert revision.review.latest().manifest.claim.share == 0.1
    assert [job.state for job in Job.objects.order_by("pk")] == ["cancelled", "queued"]


def test_the_same_files_cannot_be_run_afresh_as_a_new_revision(signed_in, revision):
    page = signed_in.post(f"/reviews/{revision.review_id}/revise/", {"upload": uploads(revision.submission.files)})
    assert "exactly these files" in page.context["form"].non_field_errors()[0]


def test_an_earlier_revision_can_be_sent_again_but_only_once_in_a_row(signed_in, revision):
    url = f"/reviews/{revision.review_id}/revise/"
    revise(revision)
    earlier = shown(signed_in.get(url, {"example": "1"}))
    assert "has the files of revision 1. They are being run again" in signed_in.post(url, earlier, follow=True).text
    assert "exactly these files" in signed_in.post(url, earlier).text
    latest = revision.review.latest()
    assert (latest.number, latest.submission_id, latest.jobs.get().state) == (3, revision.submission_id, "queued")


def test_files_that_failed_are_rejected_again_without_a_run(user, revision, run):
    run("numerics")
    revise(revision)
    again = workflow.revise(revision.review, revision.submission.content, user)
    assert (again.verdict, again.failed_rung, again.jobs.exists()) == ("rejected", "numerics", False)
    assert "evidence" in blocking(again, user)
    with pytest.raises(workflow.NotAllowed, match="A failure stands"):
        workflow.measure_again(again, user)
    workflow.withdraw(revision.review, user)
    workflow.reopen(revision.review, user)
    assert again.rejection.rung == "numerics"


def test_files_that_passed_are_run_again_and_an_unsure_timing_still_counts(user, revision, run):
    run()
    unsure = revise(revision)
    run("serving", status=Status.INCONCLUSIVE)
    assert progress_of(workflow.revise(revision.review, revision.submission.content, user)).rungs == {}
    again = workflow.revise(revision.review, unsure.submission.content, user)
    assert (progress_of(again).rungs["serving"].status, again.jobs.get().state) == (Status.INCONCLUSIVE, "queued")


def test_only_its_author_revises_a_review(client, django_user_model, revision):
    client.force_login(django_user_model.objects.create_user("someone"))
    assert client.post(f"/reviews/{revision.review_id}/revise/", {"upload": uploads(KERNEL.files)}).status_code == 403


BROUGHT = {"operator": "silu_mul", "target": "tiny-cpu", "share": 0.04, "local_speedup": 3.5, "evidence": "A & B"}


def test_a_link_fills_the_claim_even_through_signing_in(client, django_user_model):
    django_user_model.objects.create_user("visitor", password="secret")
    login = client.get("/reviews/new/", BROUGHT).url
    form = client.post(login, {"username": "visitor", "password": "secret"}, follow=True).context["form"]
    assert {name: form[name].value() for name in BROUGHT} == BROUGHT
    assert form["language"].value() == "c"


def test_impossible_values_in_a_link_are_ignored(signed_in):
    bad = {"operator": "os", "target": "none", "share": "nan", "local_speedup": "fast"}
    form = signed_in.get("/reviews/new/", bad).context["form"]
    assert [form[name].value() for name in bad] == ["rms_norm", None, None, None]


def test_an_example_takes_the_links_figures_only_if_they_are_about_its_operator(signed_in):
    forms = [
        signed_in.get("/reviews/new/", BROUGHT | {"example": f"{name}/c"}).context["form"]
        for name in ("silu_mul", "rms_norm")
    ]
    assert [form["evidence"].value() == "A & B" for form in forms] == [True, False]
    assert forms[1]["operator"].value() == "rms_norm"


@pytest.mark.parametrize(
    ("query", "operator", "target", "warning"),
    [
        ("operator=moe_router", "moe_router", "qwen3-30b-a3b-vllm-h100", ""),
        ("operator=moe_router&target=tiny-cpu", "moe_router", "tiny-moe-cpu", "tiny-cpu never calls moe_router"),
        ("operator=rms_norm+quantize_fp8", "rms_norm+quantize_fp8", "qwen3-8b-fp8-h100", ""),
        ("target=qwen3-8b-h100x4", "all_gather", "qwen3-8b-h100x4", ""),
    ],
)
def test_a_link_chooses_a_target_that_calls_its_operator(signed_in, query, operator, target, warning):
    for path in (NEW, "/reviews/claim/"):
        page = signed_in.get(f"{path}?{query}")
        assert [page.text.count(f'value="{each}" selected') for each in (operator, target)] == [1, 1]
        assert warning in page.text
