"""A patch's review, from its target to its acceptance, with made-up evidence."""

from dataclasses import replace

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from kernels.manifest import ManifestError
from kernels.submission import from_texts
from kernels.targets import TARGETS
from portal import workflow
from portal.jobs.models import Evidence, Job
from portal.jobs.queries import available_hardware, progress_of
from portal.rejections import holds
from portal.reviews.heads import current_head
from portal.targets.forms import TargetForm, fields_of
from portal.workflow import jobs, targets
from runner.worker.protocol import TIMING
from tests.evidence import ladder_records
from tests.kernels import example
from tests.patches import FASTER, diff_of, patch, toy_target
from tests.portal.reviewing import ALL_YES, claim
from tests.runners import new_claim

COMMIT = "c0ffee" * 6 + "c0de"
OTHER = ("toy/kernels.py", "np.exp(-gate)", "np.exp2(-gate * 1.4427)")


@pytest.fixture
def target(admin_user):
    targets.make(toy_target(COMMIT), admin_user)
    return toy_target(COMMIT)


@pytest.fixture
def judged(target, admin_user, runner):
    def judged(edit, stops_at=None):
        revision = workflow.submit(patch(diff_of(edit), COMMIT[:9]), admin_user)
        assert not claim(runner, "cpu"), "It went to a runner without the engine."
        attempt = jobs.assign(runner, new_claim(tags=["engine:toy", TIMING]))
        about = {"submission": revision.submission_id, "target": target.name, "head": attempt.job.head}
        for record in ladder_records(stops_at, hardware="cpu", **about):
            jobs.record(attempt, record)
        return revision

    return judged


def test_a_target_names_an_engine_and_a_whole_commit_and_is_not_surveyed(target):
    def made(like=target, **values):
        return TargetForm(fields_of(like) | {"name": "next"} | values, available=available_hardware())

    assert not Job.objects.exists()
    form = made(commit="A" * 40)
    assert form.is_valid()
    assert (form.target.engine, form.target.commit) == ("toy", "a" * 40)
    for field, value in [
        ("commit", "main"),
        ("commit", ""),
        ("engine", "sh -c id"),
        ("engine", ""),
        ("compiles", "on"),
    ]:
        assert list(made(**{field: value}).errors) == [field]
    too_large = replace(TARGETS["qwen3-30b-a3b-h100"], engine="toy", commit=COMMIT)
    assert (form := made(too_large)).is_valid()
    assert (form.target.model.layers, form.target.distinct_layers, form.target.sliced_from.layers) == (15, 15, 48)


def test_a_patch_and_a_kernel_each_need_their_kind_of_target(target, user):
    for content, words in [
        (patch(diff_of(FASTER), COMMIT, target="tiny-cpu"), "no engine to patch"),
        (
            from_texts((n, t.replace("tiny-cpu", "toy-cpu")) for n, t in example("rms_norm/c").files.items()),
            "only patches",
        ),
    ]:
        with pytest.raises(ManifestError, match=words):
            workflow.submit(content, user)


def test_a_patch_is_uploaded_and_revised_as_files(target, admin_client):
    assert COMMIT in admin_client.get("/reviews/new/?target=toy-cpu").text
    upload = SimpleUploadedFile("patch.zip", patch(diff_of(FASTER), COMMIT).to_zip("patch"))
    url = admin_client.post("/reviews/new/", {"upload": upload}).url
    assert "[patch]" in admin_client.get(f"{url}revise/").text
    claim = admin_client.get(f"{url}claim/").context["form"].initial
    assert (
        admin_client.post(f"{url}claim/", {k: v or "" for k, v in claim.items()} | {"risks": "None"}).status_code == 302
    )
    assert admin_client.get(url).context["revision"].manifest.patch.base == COMMIT


def test_accepting_moves_the_head_and_reverting_moves_it_back(judged, target, admin_user):
    first, second = judged(FASTER), judged(OTHER)
    workflow.save_checklist(first, admin_user, answers=ALL_YES | {"one_hypothesis": "yes"})
    workflow.accept(first, admin_user)
    head = current_head(target)
    assert [each.files["change.diff"] for each in head.content.submissions] == [diff_of(FASTER)]
    assert progress_of(second).is_stale
    targets.revert(head.moves[0], admin_user, "It broke another model.")
    assert (current_head(target).number, current_head(target).content.kernels) == (2, ())


def test_rungs_that_were_stored_as_passed_on_the_owners_tests_are_not_shown_so(judged, admin_client, admin_user):
    revision, rungs = judged(FASTER), ["boundaries", "numerics", "determinism"]
    for row in Evidence.objects.filter(rung__in=rungs):
        row.data["summary"] = "No cases of Headroom's own: the owner's test command, which passed at parity, stands in."
        del row.data["is_waived"]
        row.save()
    api = "/api/v1/reviews/1/revisions/1"
    result, [attempt] = admin_client.get(api).json(), admin_client.get(f"{api}/attempts").json()["results"]
    assert (result["verdict"], result["deciding_rung"]) == ("eligible", None)
    assert [each["name"] for each in result["rungs"] if each["status"] != "pass" and each["is_waived"]] == rungs
    assert [each["rung"] for each in attempt["rungs"] if each["status"] != "pass"] == rungs
    assert "| numerics | skipped |" in admin_client.get("/reviews/1/export.md").text
    assert "Not checked, for lack of a contract: boundaries, numerics" in admin_client.get("/reviews/1/").text
    assert progress_of(revision).needs_only_timing
    workflow.save_checklist(revision, admin_user, answers=ALL_YES | {"one_hypothesis": "yes"})
    assert workflow.blockers(revision, admin_user) == []


def test_the_diff_is_shown_by_file_and_takes_comments(judged, admin_client):
    revision = judged(FASTER)
    url, api = revision.review.get_absolute_url(), f"/api/v1/reviews/{revision.review_id}"
    assert admin_client.post(f"{url}comments", {"body": "Why here?", "place": "r1:8:change.diff"}).status_code == 302
    for page in (admin_client.get(url), admin_client.get(f"{url}compare/?old=head")):
        file = page.context["files"][0]
        assert (file.name, file.added, file.removed, len(file.threads)) == ("toy/kernels.py", 1, 1, 1)
    assert "stands in for parity" in admin_client.get(url).text
    files = admin_client.get(f"{api}/revisions/1/diff").json()["files"]
    assert files == [{"path": "toy/kernels.py", "patch": diff_of(FASTER)}]


def test_only_the_same_diff_repeats_a_rejection(judged, admin_user):
    rejected = judged(FASTER, "parity")

    def repeats(diff, **keys):
        return holds.earlier_rejection(workflow.submit(patch(diff, COMMIT, **keys), admin_user))

    assert repeats(f"Subject: Again\n\n{diff_of(FASTER)}").revision == rejected
    assert not repeats(diff_of(OTHER))
    assert not repeats(diff_of(FASTER).replace("+    squares", "+        squares"))
    assert not repeats(diff_of(FASTER), kernels=["another"])


def test_every_page_shows_patches(judged, admin_client, admin_user):
    accepted, _ = judged(FASTER), judged(OTHER, "serving")
    workflow.save_checklist(accepted, admin_user, answers=ALL_YES | {"one_hypothesis": "yes"})
    workflow.accept(accepted, admin_user)
    review = f"reviews/{accepted.review_id}"
    pages = ["", "operators/rms_norm/", "targets/", "targets/toy-cpu/", "targets/new/?like=toy-cpu", "insights/"]
    pages += [current_head(accepted.target).get_absolute_url()[1:], "rejections/", "calculators/model/"]
    pages += [f"{review}/{page}" for page in ("", "share/", "export.md", "badge.svg", "1/live", "1/source.zip")]
    pages += [f"api/v1/{review}{path}" for path in ("", "/revisions/1", "/revisions/1/files", "/tried-before")]
    assert {page: admin_client.get(f"/{page}").status_code for page in pages} == dict.fromkeys(pages, 200)
    assert "Sum the squares" in admin_client.get("/search/?q=squares+summed").text
    assert admin_client.get("/operators/rms_norm/").context["best"] == []
