"""Several kernels in one review."""

import io
import zipfile

import pytest

from kernels.checked import CheckedRange
from kernels.submission import Submission
from portal import workflow
from portal.jobs.routing import submission_needs
from portal.rejections.holds import fingerprint_of
from portal.reviews.checklists.template import template_for
from portal.reviews.heads import current_head
from portal.search import entries, similar
from portal.workflow import targets
from runner.results.evidence import Contribution, Status
from tests.kernels import DROPS_ONE, as_a_fix, as_one_change, example
from tests.people import program
from tests.portal.reviewing import ALL_YES, blocking
from tests.portal.test_pages import text

TARGET = "tiny-vllm-cpu"
RANGES = CheckedRange(parts={"rms_norm": {"sizes": {"hidden": 1234}}, "silu_mul": {"sizes": {"intermediate": 5678}}})
SHARES = [
    Contribution(operator="rms_norm", before=0.12, after=0.03),
    Contribution(operator="silu_mul", before=0.06, after=0.075),
    Contribution(operator="", before=0.001, after=-0.002),
]


def change(*edits):
    return as_one_change(example("rms_norm/c"), example("silu_mul/c", *edits), target=TARGET)


@pytest.fixture
def revision(user):
    return workflow.submit(change(), user)


def accept(revision, user):
    workflow.save_checklist(revision, user, ALL_YES)
    workflow.accept(revision, user)


def test_the_review_shows_what_each_kernel_contributes(client, revision, run):
    run(checked=RANGES)
    row = revision.jobs.get().attempts.get().evidence.get(rung="microbenchmark")
    row.data["contributions"] = [each.model_dump() for each in SHARES]
    type(row).objects.filter(pk=row.pk).update(data=row.data)
    page = text(client, revision.get_absolute_url())
    assert '<th scope="row">rms_norm</th><td>12.0%</td><td>3.0%</td><td>4.00×</td><td>9.0%</td>' in page
    assert '<th scope="row">silu_mul</th><td>6.0%</td><td>7.5%</td><td>0.80×</td><td>-1.5%</td>' in page
    assert all(words in page for words in ("/operators/silu_mul/", "intermediate = 5,678", "the rest"))
    assert "| 12.0% | 3.0% | 4.00× | 9.0% |" in text(client, f"/reviews/{revision.review_id}/export.md").replace(
        "\\", ""
    )
    result = program().get(f"reviews/{revision.review_id}/revisions/1").json()
    assert result["comparison"]["contributions"][0] == {"operator": "rms_norm", "before": 0.12, "after": 0.03}
    assert result["checked"]["parts"]["silu_mul"]["sizes"] == {"intermediate": 5678}


def test_it_is_accepted_and_reverted_as_one(client, revision, run, user):
    run(checked=RANGES)
    accept(revision, user)
    with zipfile.ZipFile(io.BytesIO(client.get(f"/targets/{TARGET}/heads/1/any.whl").content)) as wheel:
        folders = {name.split("/")[2] for name in wheel.namelist() if "/kernels/" in name}
    assert folders == {"01_rms_norm", "02_silu_mul"}
    assert "hidden = 1,234" in text(client, f"/targets/{TARGET}/heads/1/")
    targets.revert(revision.moves.get(), user, "It was a mistake.")
    assert current_head(revision.target).content.parts == []


def test_a_fix_for_its_second_operator_must_be_faced_before_it_is_accepted(user, run):
    fix = workflow.submit(example("silu_mul/c", as_a_fix("dims = { tokens = 2, intermediate = 4999 }")), user)
    run()
    revision = workflow.submit(change(DROPS_ONE), user)
    run()
    workflow.save_checklist(revision, user, ALL_YES)
    assert not blocking(revision, user)
    accept(fix, user)
    assert "whole chunks" in " ".join(map(str, workflow.blockers(revision, user)))


def test_the_checklist_search_and_routing_know_every_kernel(revision):
    assert {"eps", "gate"} <= template_for(revision).points.keys()
    assert entries.of_review(revision.review).document.operators == ["rms_norm", "silu_mul"]
    mixed = as_one_change(example("rms_norm/triton"), example("silu_mul/nvrtc"))
    assert {"language:triton", "language:cuda"} <= submission_needs(mixed, "h100")


def test_its_rejection_is_tried_before_for_every_operator(revision, run):
    run("parity", status=Status.FAIL)
    assert [each.rejection.revision for each in similar.to_claim("silu_mul", revision.hypothesis)] == [revision]
    assert revision.rejection.operators == ["rms_norm", "silu_mul"]


def test_another_envelope_for_the_second_kernel_is_another_trial(revision, user):
    narrower = change(("[claim]", "[envelope.dims]\ntokens = { max = 64 }\n[claim]"))
    assert fingerprint_of(workflow.submit(narrower, user)).trial != fingerprint_of(revision).trial


def test_it_is_uploaded_and_revised_as_files(signed_in):
    upload = io.BytesIO(change().to_zip("kernel"))
    upload.name = "kernel.zip"
    address = signed_in.post("/reviews/new/", {"upload": upload})["Location"]
    assert "[[kernels]]" in text(signed_in, f"/reviews/{address.split('/')[2]}/revise/")
    wrong = Submission({**change().files, "kernel.toml": change().files["kernel.toml"].replace("k2_", "gone_")})
    upload = io.BytesIO(wrong.to_zip("kernel"))
    upload.name = "kernel.zip"
    assert "gone_kernel.py, which is not among the files" in signed_in.post("/reviews/new/", {"upload": upload}).text
