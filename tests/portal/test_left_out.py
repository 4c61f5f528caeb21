"""What an upload holds beside its source is named, wherever it is sent from."""

import json
from dataclasses import replace

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from portal.people import tokens
from portal.reviews.models import Revision
from tests import import_formats
from tests.commands import command
from tests.contracts.test_imports import RECORDING, recorded
from tests.contracts.test_submission import zipped
from tests.kernels import example
from tests.people import program

KERNEL = example("rms_norm/c", files={"rows.hpp": "int in_a_header;\n"})
UNTIDY = {**KERNEL.files, "Makefile": "all:\n", ".DS_Store": "\0"}
SAID = "Left out: Makefile (not source); .DS_Store (hidden or generated)."


def as_a_zip(files):
    return SimpleUploadedFile("k.zip", zipped({f"a\\k\\{name}": text for name, text in files.items()}).getvalue())


def one_by_one(files):
    return [
        SimpleUploadedFile(name, text if isinstance(text, bytes) else text.encode()) for name, text in files.items()
    ]


@pytest.mark.parametrize("upload", [as_a_zip, one_by_one])
def test_the_page_names_it_on_loading_and_on_submitting(upload, signed_in):
    for button in ({"load": ""}, {}):
        page = signed_in.post("/reviews/new/", {"upload": upload(UNTIDY), **button}, follow=True).text
        assert SAID in page
        assert "in_a_header" in page
    assert Revision.objects.get().submission_id == KERNEL.digest


def test_the_page_names_it_beside_another_projects_format(signed_in):
    upload = as_a_zip({**import_formats.KERNELBENCH, "Makefile": ""})
    assert "Left out: Makefile" in signed_in.post("/reviews/new/", {"upload": upload, "load": ""}).text


@pytest.mark.parametrize("upload", [as_a_zip, one_by_one])
def test_recorded_tensors_are_not_left_out_of_an_import(upload, signed_in):
    files = upload({**recorded(), "one.safetensors": RECORDING})
    page = signed_in.post("/reviews/new/", {"upload": files, "load": ""}).text
    assert ("recorded/1.json" in page, "Left out" in page) == (True, False)


def test_an_upload_with_no_source_is_refused(signed_in):
    page = signed_in.post("/reviews/new/", {"upload": one_by_one({"k.tar.gz": "x"})})
    assert (page.status_code, "holds no source. Left out: k.tar.gz" in page.text) == (400, True)


def test_the_api_leaves_nothing_out_and_refuses_by_name(user):
    answer = program(user).send("reviews", {"files": {**KERNEL.files, "Makefile": ""}})
    assert (answer.status_code, "'Makefile'" in answer.json()["error"]) == (400, True)
    assert program(user).send("reviews", {"files": dict(KERNEL.files)}).json()["latest"]["submission"] == KERNEL.digest


def test_submit_names_it(transactional_db, live_server, user, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADROOM_TOKEN", tokens.create(user, "CI")[1])
    replace(KERNEL, files=UNTIDY).write(tmp_path)
    arguments = ["submit", tmp_path, "--url", live_server.url, "--no-wait"]
    assert "Left out: .DS_Store (hidden or generated); Makefile (not source)." in command(*arguments)
    result = json.loads(command(*arguments, "--json"))
    assert (list(result["left_out"]), result["submission"]) == ([".DS_Store", "Makefile"], KERNEL.digest)
