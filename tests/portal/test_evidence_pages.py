"""The pages that show controls, builds, pictures and references that an author supplied."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from portal.reviews.models import Revision
from portal.workflow import jobs
from runner.results import controls as records
from runner.results.controls import Cell, Result
from runner.results.evidence import Status
from runner.system.errors import Failure
from tests import import_formats
from tests.evidence import record
from tests.portal.reviewing import claim
from tests.portal.test_submit import NEW, shown


def test_the_matrix_shows_the_shipped_run_until_one_is_made_here(client, monkeypatch, tmp_path):
    monkeypatch.setenv("HEADROOM_HOME", str(tmp_path))
    page = client.get("/controls/").text
    assert "It holds" in page
    assert "came with the release" in page
    assert page.count('<td class="pass"') == len(records.latest().cells)

    survivor = Cell(name="wrong mask", rung="parity", result=Result.SURVIVED)
    records.local_file().write_text(
        records.latest().model_copy(update={"operators": {"rope": [survivor]}}).model_dump_json()
    )
    page = client.get("/controls/").text
    assert "It does not hold" in page
    assert "“wrong mask” survived at parity" in page
    assert client.get("/controls.json").json()["operators"]["rope"][0]["result"] == "survived"


def test_a_review_offers_the_ptx_as_text_and_pictures_a_failure(client, revision, runner):
    attempt, about = claim(runner, "cpu"), {"submission": revision.submission_id}
    failure = Failure(problem="wrong", picture="0 ··█<b>", smallest="tokens=1")
    jobs.record(attempt, record("manifest", **about))
    jobs.record(attempt, record("build", files={"1-rows.ptx": "<script>"}, **about))
    jobs.record(attempt, record("dispatch", Status.FAIL, failure=failure, **about))
    page, address = client.get(revision.get_absolute_url()).text, f"{revision.get_absolute_url()}build/"
    assert all(text in page for text in ("0 ··█&lt;b&gt;", "Smallest case", f"{address}1-rows.ptx"))
    ptx = client.get(f"{address}1-rows.ptx")
    assert (ptx.text, ptx["Content-Type"]) == ("<script>", "text/plain; charset=utf-8")
    assert client.get(f"{address}other.ptx").status_code == 404


@pytest.mark.parametrize(
    "files", [import_formats.KERNELBENCH, import_formats.flashinfer()], ids=["KernelBench", "FlashInfer"]
)
def test_work_from_elsewhere_is_loaded_submitted_and_revised(signed_in, files):
    uploads = [SimpleUploadedFile(name, text.encode()) for name, text in files.items()]
    loaded = signed_in.post(NEW, shown(signed_in.get(NEW)) | {"upload": uploads, "load": ""})
    review = signed_in.post(NEW, shown(loaded), follow=True)
    assert "The author supplied the reference" in review.text
    revision = Revision.objects.get()
    assert f"/operators/{revision.review.operator}/" not in review.text
    assert "[reference]" in signed_in.get(f"/reviews/{revision.review_id}/revise/").text
