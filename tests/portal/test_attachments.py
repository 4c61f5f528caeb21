"""An author's own figures.

The files in tests/results are what vLLM 0.35.0, SGLang 1.0.1 and lm_eval 0.4.13 saved and printed: the first two
against the toy engine, and the last on a few sums, without its record of the machine.
"""

import io
import json
from pathlib import Path

import grimp
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from portal.attachments import results, services
from portal.attachments.comparison import pairs
from portal.attachments.models import Attachment
from portal.jobs.queries import progress_of
from portal.people import tokens
from portal.workflow.errors import Forbidden, NotAllowed
from runner.results.verdict import Verdict
from tests.commands import command
from tests.kernels import example
from tests.portal.reviewing import blocking, person

SAMPLES = {path.name: path.read_text() for path in (Path(__file__).parents[1] / "results").iterdir()}


def served(**changes):
    return json.dumps(json.loads(SAMPLES["vllm.json"]) | changes)


def read(content):
    return results.read(results.read_text(io.BytesIO(content)))


@pytest.mark.parametrize("saved", ["vllm.json", "sglang.jsonl", "lm_eval.json"])
def test_what_a_tool_prints_gives_the_figures_that_it_saves(saved):
    tool = saved.partition(".")[0]
    (exact,), (printed,) = results.read(SAMPLES[saved]), results.read(SAMPLES[f"{tool}.txt"])
    assert (exact.tool, printed.tool, printed.setting) == (tool, tool, exact.setting)
    assert len(exact.figures) >= 4
    assert {each.name: (each.value, each.error or 0) for each in printed.figures} == {
        each.name: pytest.approx((each.value, each.error or 0), abs=0.005) for each in exact.figures
    }


def test_the_figures_are_the_files():
    assert read(served().encode())[0].figures[0].value == json.loads(served())["output_throughput"]
    figure = results.read(SAMPLES["lm_eval.txt"])[0].figures[1]
    assert (figure.name, figure.value, figure.error) == ("sums, 0-shot, acc_norm", 0.5, 0.1508)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_may_be_saved_or_pasted_in_any_usual_way(name):
    text = SAMPLES[name]
    for content in (
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        f"\n\n{text}\n\n".encode(),
        f"On my machine:\n```\n{text}\n```\n".encode(),
    ):
        assert read(content) == results.read(text)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "no result"),
        (b'{"results": 3, "output_throughput": NaN}', "no result"),
        (b'{"output_throughput": 1e999}', "no result"),
        (served().encode()[:-9], "cut short"),
        (b'{"a":' * 100_000, "cut short"),
        (served().encode("utf-16"), "UTF-8"),
        (b" " * (results.MAX_BYTES + 1), "larger than"),
        (served().encode() * 33, "at most 32"),
    ],
    ids=range(8),
)
def test_a_faulty_file_is_refused_with_its_cause(content, words):
    with pytest.raises(results.ResultError, match=words):
        read(content)


def test_runs_pair_up_only_at_the_same_setting(revision, user):
    before = "\n".join(served(max_concurrency=most, output_throughput=100) for most in (1, 8, 64))
    after = "\n".join(served(max_concurrency=most, output_throughput=rate) for most, rate in ((64, 200), (1, 50)))
    for side, text in (("before", before), ("after", after), ("after", after), ("after", SAMPLES["sglang.txt"])):
        services.attach(revision, user, side=side, name="runs", text=text)
    assert [pair.gain for pair in pairs(Attachment.objects.all())] == [0.5, None, 2, None]


def test_they_are_shown_as_the_authors_and_decide_nothing(revision, signed_in, user, run):
    run("serving")
    url, blockers = revision.get_absolute_url(), blocking(revision, user)
    signed_in.post(f"{url}attachments/", {"side": "before", "text": served(output_throughput=10)})
    upload = SimpleUploadedFile("a.json", served(output_throughput=90, model_id="<script>x").encode())
    page = signed_in.post(f"{url}attachments/", {"side": "after", "file": upload}, follow=True).text
    assert "The author's own figures" in page
    assert "9.000×" in page
    assert "<script>x" not in page
    assert (progress_of(revision).verdict, blocking(revision, user)) == (Verdict.REJECTED, blockers)

    refused = signed_in.post(f"{url}attachments/", {"side": "after", "text": "Much faster"})
    assert (refused.status_code, "Much faster" in refused.text, "no result of" in refused.text) == (400, True, True)
    signed_in.post(f"{url}attachments/{Attachment.objects.first().pk}/remove")
    assert [each.name for each in Attachment.objects.all()] == ["a.json"]


def test_nothing_that_decides_can_import_them():
    graph = grimp.build_graph("portal", cache_dir=None)
    users = graph.find_downstream_modules("portal.attachments", as_package=True)
    apps = {name.split(".")[1] for name in users}
    assert "api" in apps
    assert apps.isdisjoint({"workflow", "jobs", "reviews", "targets", "rejections", "sharing"})


def test_only_the_author_attaches_and_not_without_end(revision, user):
    with pytest.raises(Forbidden):
        services.attach(revision, person("other"), side="after", name="", text=served())
    for number in range(services.MAX_ATTACHMENTS):
        services.attach(revision, user, side="after", name="", text=served(completed=number))
    with pytest.raises(NotAllowed, match="at most 16"):
        services.attach(revision, user, side="before", name="", text=served())


def test_submit_attaches_through_the_api(transactional_db, live_server, client, user, tmp_path, monkeypatch):
    example("rms_norm/c").write(tmp_path / "kernel")
    (tmp_path / "lm.txt").write_text(SAMPLES["lm_eval.txt"])
    secret = tokens.create(user, "CI")[1]
    monkeypatch.setenv("HEADROOM_TOKEN", secret)
    arguments = [str(tmp_path / "kernel"), "--url", live_server.url, "--no-wait", "--after"]
    assert "no result of" in command("submit", *arguments, tmp_path / "kernel/kernel.toml", status=2)
    assert not user.review_set.exists()

    command("submit", *arguments, tmp_path / "lm.txt")
    path = f"/api/v1/reviews/{user.review_set.get().pk}/revisions/1/attachments"
    (found,) = client.get(path).json()["results"]
    assert (found["author"], found["side"], found["results"][0]["tool"]) == ("author", "after", "lm_eval")
    assert client.delete(f"{path}/{found['id']}").status_code == 401
    assert client.delete(f"{path}/{found['id']}", headers={"Authorization": f"Bearer {secret}"}).status_code == 204
