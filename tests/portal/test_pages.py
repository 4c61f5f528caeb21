import io
import subprocess
import sys

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.html import strip_tags

from kernels import operators, submission
from knowledge import catalog
from portal import workflow
from portal.pages.reviews.chart import chart
from runner.results.ceiling import Interval
from runner.results.comparison import Comparison
from tests.kernels import example


def text(client, url, **query):
    response = client.get(url, query)
    assert response.status_code == 200
    return response.content.decode()


def test_the_review_shows_the_claim_beside_the_measurement(client, revision, run):
    run()
    page = text(client, revision.get_absolute_url())
    for words in (
        "Eligible",
        "Claimed ceiling",
        "1.200×",
        "<b>20.0%</b>",
        "<b>6.00×</b>",
        "served gain agrees",
    ):
        assert words in page
    assert "measured by removal" in strip_tags(page)


def test_a_failure_comes_with_the_command_and_the_files_to_reproduce_it(client, revision, run):
    run("numerics")
    url = revision.get_absolute_url()
    assert f"headroom verify {revision} --target tiny-cpu --seed 7 --through numerics" in text(client, url)
    assert submission.from_zip(io.BytesIO(client.get(f"{url}source.zip").content)).digest == revision.submission_id


def test_what_users_write_stays_text(signed_in, user, run):
    markup = "<i id=x>"
    kernel = example("rms_norm/c", ("RMSNorm in C", markup), ("On short rows", markup), ("import torch", f"# {markup}"))
    revision = workflow.submit(kernel, user)
    run("build", summary=markup)
    workflow.save_checklist(revision, user, {"runs": "no"}, {"own_code": markup})
    workflow.comment(revision.review, user, markup, path="kernel.py", line=1)
    workflow.reject(revision, user, markup)
    for url in (
        "/",
        "/rejections/",
        "/operators/rms_norm/",
        f"/reviews/{revision.review_id}/compare/",
        revision.get_absolute_url(),
    ):
        page = text(signed_in, url, q=markup)
        assert markup not in page
        assert "&lt;i id=x&gt;" in page


def test_every_operator_and_article_opens_without_an_account(client):
    for name in operators.names():
        assert catalog.about(name)[0].summary in text(client, f"/operators/{name}/").replace("&#x27;", "'")
    for slug, article in catalog.articles().items():
        assert "<h1" in text(client, f"/knowledge/{slug}/")
        assert text(client, f"/knowledge/{slug}.md") == article.markdown
        assert f"/knowledge/{slug}.md" in text(client, "/llms.txt")
    assert 'href="/knowledge/ceiling/"' in text(client, "/knowledge/rms-norm/")


@pytest.mark.parametrize(
    "url",
    ["/reviews/9/", f"/reviews/{10**30}/1/", "/operators/os/", "/knowledge/x/", "/reviews/new/?example=rms_norm/.."],
)
def test_what_does_not_exist_is_not_found(signed_in, url):
    assert signed_in.get(url).status_code == 404


def test_the_list_takes_no_more_queries_as_it_grows(client, user, django_assert_max_num_queries):
    workflow.submit(example("rms_norm/c"), user)
    with CaptureQueriesContext(connection) as with_one:
        text(client, "/?state=all")
    most = len(with_one)
    for _ in range(34):
        workflow.submit(example("rms_norm/c"), user)
    with django_assert_max_num_queries(most):
        assert "Page 1 of 2" in text(client, "/?state=all")


def test_bars_start_at_one_and_a_slowdown_points_left():
    claim = example("rms_norm/c").manifest.claim  # 1.2×
    drawn = chart(Comparison(claim, None, None, Interval(0.9, 0.8, 0.95), None), 1.03)
    assert [label for _, label in drawn.ticks] == ["0.8×", "0.9×", "1×", "1.1×", "1.2×"]
    claimed, measured, gain = drawn.bars
    assert (claimed.start, claimed.width, measured.value) == (50, 50, None)
    assert (gain.start, gain.width, gain.low, gain.high) == (25, 25, 0, 37.5)


def test_the_migrations_match_the_models():
    call_command("makemigrations", "--check", "--dry-run")


def test_the_portal_runs_without_importing_torch():
    code = (
        "import django, sys; django.setup(); import portal.site.urls, portal.site.server;"
        "from kernels import operators as o; [o.spec(name) for name in o.names()]; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
