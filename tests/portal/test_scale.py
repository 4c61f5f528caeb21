"""The short cuts that large portals take, with their thresholds lowered so that a small one takes them."""

from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext

from benchmarks import synthetic_reviews
from benchmarks.search import PAGES
from portal import workflow
from portal.core import planner
from portal.pages import listing as reviews
from portal.rejections.models import Rejection
from portal.reviews.models import Review, Revision
from portal.search import queries, receivers, similar
from portal.search.queries import Filters
from tests.kernels import example
from tests.portal.past_reviews import elsewhere, exported


def fill(count):
    synthetic_reviews.fill(count)
    planner.analyze()
    receivers.catch_up()
    planner.analyze()


@pytest.fixture
def many():
    fill(240)


def crowd(monkeypatch):
    monkeypatch.setattr(queries, "MAX_RANKED", 12)
    monkeypatch.setattr(reviews, "_QUICK_TO_SORT", 3)


def titles(*arguments):
    return [hit.document.title for hit in queries.search(*arguments)]


def test_an_old_document_is_found_by_a_rare_word_a_phrase_or_a_filter(user, monkeypatch):
    padding = " ".join(f"word{number}" for number in range(300))  # So that no term weighs much in it.
    elsewhere(user, "Needle", "rope", f"Zeugma. Each token reads its head row. {padding}", hardware="MI300X")
    fill(240)
    crowd(monkeypatch)
    assert queries.search("token row head").is_cut
    assert titles("zeugma token row head")[0] == "Needle"
    assert titles('"token reads its head row"') == ["Needle"]
    assert titles("token", Filters(hardware="mi300x")) == ["Needle"]
    assert "Needle" in [each.rejection.title for each in similar.to_claim("rope", "Zeugma: a token reads a head's row")]


def test_reviews_do_not_crowd_an_article_out(many, monkeypatch):
    crowd(monkeypatch)
    wanted = {"rmsnorm": "RMSNorm", "paged attention": "Attention", "H100": "Hopper", "swiglu": "SiLU and multiply"}
    assert [typed for typed, title in wanted.items() if title not in titles(typed)[:3]] == []


def test_a_filtered_list_is_counted_paged_and_exported_whole(many, client, monkeypatch):
    monkeypatch.setattr("portal.pages.search.views._PAGE_SIZE", 5)
    assert "80 rejections" in " ".join(client.get("/rejections/?hardware=h100").text.split())
    last = client.get("/rejections/?hardware=h100&page=16").context["page"]
    assert (last.number, last.has_next(), last.paginator.count) == (16, False, 80)
    assert last[-1].document.rejection == Rejection.objects.earliest("pk")
    assert len(exported(client, "/rejections/", hardware="h100")) == 80


@pytest.mark.parametrize(
    "query", [{"page": 1}, {"page": 3}, {"state": "open"}, {"state": "open", "page": 2}, {"page": 99}]
)
def test_the_list_goes_by_the_last_upload_however_old_the_review(client, user, monkeypatch, query):
    synthetic_reviews.fill(150)
    planner.analyze()
    workflow.file_claim(user, title="No code", operator="rms_norm", claim=example("rms_norm/c").manifest.claim)
    oldest = list(Review.objects.order_by("pk")[:11])
    Revision.objects.filter(review__in=oldest).update(created_at=F("created_at") + timedelta(days=1))
    exact = client.get("/", query).context["rows"]
    crowd(monkeypatch)
    assert client.get("/", query).context["rows"] == exact
    if query == {"page": 1}:
        assert [review for review, _ in exact[:12]] == [*reversed(oldest), Review.objects.latest("pk")]


@pytest.mark.slow
def test_the_short_cuts_take_no_more_queries(many, signed_in, monkeypatch):
    def counts():
        for page in PAGES:
            with CaptureQueriesContext(connection) as taken:
                assert signed_in.get(page.replace("/1/", f"/{first}/")).status_code == 200
            yield len(taken)

    first = Review.objects.earliest("pk").pk
    list(counts())  # A first visit stores the revision's fingerprint.
    exact = list(counts())
    crowd(monkeypatch)
    assert list(counts()) == exact
