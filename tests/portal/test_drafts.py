import pytest

from portal import workflow
from portal.jobs.models import Job
from portal.reviews.models import Review
from tests.kernels import example
from tests.portal.reviewing import kinds
from tests.portal.test_pages import text

CLAIM = {"title": "One pass", "operator": "rms_norm", "kind": "speedup", "target": "tiny-cpu", "share": "20%"}
CLAIM |= {
    "local_speedup": "4",
    "hypothesis": "Fewer calls",
    "evidence": "A profile",
    "risks": "None",
    "falsifier": "2x",
}


@pytest.fixture
def draft(signed_in):
    signed_in.post("/reviews/claim/", CLAIM)
    return Review.objects.get()


def test_a_claim_is_filed_with_no_code_and_nothing_runs(signed_in, draft):
    assert (draft.state, draft.claim().share, Job.objects.count()) == ("draft", 0.2, 0)
    assert "At most 1.176×" in text(signed_in, draft.get_absolute_url())
    assert "One pass" in text(signed_in, "/", state="draft")
    assert "No review is open" in text(signed_in, "/", state="open")


@pytest.mark.parametrize(
    "change",
    [{"share": "2"}, {"risks": ""}, {"title": " "}, {"operator": "moe_router"}, {"pull_request": "javascript:x"}],
)
def test_a_claim_that_is_refused_loses_nothing(signed_in, change):
    response = signed_in.post("/reviews/claim/", CLAIM | change)
    assert (response.status_code, b"Fewer calls" in response.content, Review.objects.count()) == (400, True, 0)


def test_code_joins_the_filed_claim_and_both_dates_show(signed_in, draft, user):
    form = signed_in.get(f"{draft.get_absolute_url()}revise/", {"example": "rms_norm/c"}).context["form"]
    assert (form["hypothesis"].value(), form["title"].value(), form["language"].value()) == (
        "Fewer calls",
        "One pass",
        "c",
    )
    workflow.revise(draft, example("rms_norm/c"), user)
    page = text(signed_in, draft.get_absolute_url())
    for words in ("before any code", "First uploaded", "changed since", "Fewer calls"):
        assert words in page
    assert (Review.objects.get().state, kinds(draft)) == ("open", ["filed", "submitted"])


def test_each_wording_of_a_draft_keeps_its_date(signed_in, draft):
    signed_in.post(f"{draft.get_absolute_url()}claim/", CLAIM | {"hypothesis": "One launch"})
    assert [each.claim.hypothesis for each in draft.filed_claims.order_by("pk")] == ["Fewer calls", "One launch"]
    assert "As it was filed on" in text(signed_in, draft.get_absolute_url())


def test_changing_a_claim_that_has_run_makes_a_revision_that_shows_the_run(signed_in, revision, run):
    run()
    url = f"{revision.review.get_absolute_url()}claim/"
    assert [signed_in.post(url, CLAIM).status_code for _ in range(2)] == [302, 400]
    first, second = revision.review.revisions.order_by("number")
    assert (first.manifest, second.manifest.claim.share) == (example("rms_norm/c").manifest, 0.2)
    assert "The same code was run" in text(signed_in, second.get_absolute_url())


def test_a_withdrawn_draft_reopens_as_a_draft(signed_in, draft):
    states = []
    for action in ("withdraw", "reopen"):
        signed_in.post(f"{draft.get_absolute_url()}{action}", {"reason": "Second thoughts."})
        states.append(Review.objects.get().state)
        assert "Second thoughts." in text(signed_in, draft.get_absolute_url())
    assert states == ["withdrawn", "draft"]


def test_withdrawing_takes_a_review_out_of_the_queue(signed_in, revision, user):
    workflow.withdraw(revision.review, user)
    assert Job.objects.get().state == "cancelled"
    assert 'class="badge withdrawn"' in text(signed_in, revision.get_absolute_url())
