"""The short cuts that large portals take, with their thresholds lowered so that a small one takes them."""

from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from benchmarks import synthetic_reviews
from benchmarks.search import PAGES
from portal import workflow
from portal.core import planner
from portal.pages import listing as reviews
from portal.rejections.models import Rejection
from portal.reviews.models import Review, Revision
from portal.search import frequencies, listing, queries, receivers, shortlist, similar
from portal.search.models import Frequency
from portal.search.queries import Filters
from tests.kernels import example
from tests.portal.memory import elsewhere, exported


def fill(count):
    synthetic_reviews.fill(count)
    planner.analyze()
    receivers.catch_up()
    planner.analyze()


@pytest.fixture
def many(monkeypatch):
    monkeypatch.setattr(frequencies, "COMMON", 20)
    fill(240)


def crowd(monkeypatch):
    monkeypatch.setattr(shortlist, "_MOST", 12)
    monkeypatch.setattr(listing, "_QUICK_TO_SORT", 3)
    monkeypatch.setattr(reviews, "_QUICK_TO_SORT", 3)


def titles(*arguments):
    return [hit.document.title for hit in queries.search(*arguments)]


def test_a_shortlist_finds_an_old_document_by_a_rare_word_a_phrase_or_a_filter(user, monkeypatch):
    padding = " ".join(f"word{number}" for number in range(300))  # So that no term weighs much in it.
    elsewhere(user, "Needle", "rope", f"Zeugma. Each token reads its head row. {padding}", hardware="MI300X")
    fill(240)
    crowd(monkeypatch)
    assert queries.search("token row head").is_cut
    assert titles("zeugma token row head")[0] == "Needle"
    assert titles('"token reads its head row"') == ["Needle"]
    assert titles("token", Filters(hardware="mi300x")) == ["Needle"]
    assert "Needle" in [each.rejection.title for each in similar.to_claim("rope", "Zeugma: a token reads a head's row")]


@pytest.mark.slow
def test_the_short_cuts_change_no_first_hit_and_no_list(many, client, monkeypatch):
    questions = ["rmsnorm", "paged attention", "rope positions", "kernel faster but the server is not"]
    scopes = [Filters(), Filters(kind="rejection"), Filters(kind="rejection", hardware="h100"), Filters(cause="none")]
    scopes += [Filters(since=timezone.now().date()), Filters(kind="review", until=timezone.now().date())]

    def seen():
        return [titles(text)[0] for text in questions], [list(queries.search("", each).ids) for each in scopes]

    exact = seen()
    crowd(monkeypatch)
    assert seen() == exact
    assert [len(queries.search("", each)) for each in scopes] == list(map(len, exact[1]))


def test_a_shortlist_is_the_same_whether_the_second_word_is_read_or_looked_up(many, monkeypatch):
    questions = ["paged attention", "token row head", "rope positions", "kernel faster but the server is not"]
    crowd(monkeypatch)

    def seen():
        return [
            list(queries.search(text, each).ids) for text in questions for each in (Filters(), Filters(kind="review"))
        ]

    read = seen()
    monkeypatch.setattr(shortlist, "_QUICK_TO_READ", 0)
    assert all(read)
    assert seen() == read


def test_a_list_that_is_not_counted_to_its_end_is_still_paged_and_exported_whole(many, client, monkeypatch):
    monkeypatch.setattr("portal.pages.search.views._PAGE_SIZE", 5)
    assert "Over 50 rejections" in " ".join(client.get("/rejections/?hardware=h100").text.split())
    last = client.get("/rejections/?hardware=h100&page=16").context["page"]
    assert (last.number, last.has_next(), last.paginator.count) == (16, False, 80)
    assert last[-1].document.rejection == Rejection.objects.earliest("pk")
    assert len(exported(client, "/rejections/", hardware="h100")) == 80


@pytest.mark.parametrize("query", [{}, {"page": 3}, {"state": "open"}, {"state": "open", "page": 2}, {"page": 99}])
def test_the_list_goes_by_the_last_upload_however_old_the_review(client, user, monkeypatch, query):
    synthetic_reviews.fill(150)
    planner.analyze()
    workflow.file_claim(user, title="No code", operator="rms_norm", claim=example("rms_norm/c").manifest.claim)
    oldest = list(Review.objects.order_by("pk")[:11])
    Revision.objects.filter(review__in=oldest).update(created_at=F("created_at") + timedelta(days=1))
    exact = client.get("/", query).context["rows"]
    crowd(monkeypatch)
    assert client.get("/", query).context["rows"] == exact
    assert query or [review for review, _ in exact[:12]] == [*reversed(oldest), Review.objects.latest("pk")]


def test_common_terms_are_counted_again_once_the_index_has_grown(many, user):
    before = frequencies.of(["kind:rejection"])
    assert Frequency.objects.get(term="kind:rejection").documents == before["kind:rejection"] == 80
    for number in range(25):
        elsewhere(user, f"Zeugma {number}")
    assert frequencies.of(["kind:rejection", "zeugma", "nowhere"]) == before | {"zeugma": 25}
    frequencies.recount_if_due()
    assert frequencies.of(["kind:rejection"])["kind:rejection"] == 105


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
