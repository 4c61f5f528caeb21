"""What a review says first: its verdict and why, the reader's next step, and the same in lists and exports."""

import html
import re

import pytest

from portal import workflow
from portal.core.upgrade import migrated
from portal.pages.reviews.serving import serving
from portal.reviews.models import Revision
from runner.results.latency import Latencies, Replay
from tests.evidence import served
from tests.people import browser, person, program
from tests.portal.past_reviews import exported
from tests.portal.states import States

SIGN_IN, REVISE, SOURCE = "Sign in to take part", "Upload a revision", "Read the source"
LIFT, REVIEW = "Say why it should run", ["Fill the checklist", SOURCE]
CONCLUDE = ["Confirm the conclusion", "Close it as rejected"]
FOLLOW = [["Follow the checks"], ["Follow the checks", SOURCE], ["Follow the checks"]]
# The verdict and why, and then the buttons of the author, of a reviewer and of a visitor.
EXPECTED = {
    "draft": ("Draft A claim with no code yet", ["Add the code", "Change the claim"], [], [SIGN_IN]),
    "queued": ("Queued No runner has taken it yet.", *FOLLOW),
    "running": ("Running It is at parity, on tester. So far 3 of 11 passed.", *FOLLOW),
    "held": ("It repeats a kernel that was rejected", [LIFT, REVISE], [LIFT], [SIGN_IN]),
    "not_built": ("Failed at build. It does not compile.", [REVISE, "Reproduce it"], CONCLUDE, [SIGN_IN]),
    "slow": ("Rejected Failed at serving. The gain is 0.900×", [REVISE, CONCLUDE[0]], CONCLUDE, [SIGN_IN]),
    "noisy": ("Incomplete Undecided at serving.", ["Run again"], ["Run again"], [SIGN_IN]),
    "invalid": ("The disk is full. This is not held against the kernel.", ["Run again"], ["Run again"], [SIGN_IN]),
    "eligible": ("Eligible It serves 1.200× the baseline's", ["Ask a reviewer"], REVIEW, [SIGN_IN]),
    "stale": ("on baseline 0, and the current one is baseline 1", ["Measure again"], ["Measure again"], [SIGN_IN]),
    "accepted": ("It made baseline 1.", ["Get baseline 1"], ["Get baseline 1", "Revert it"], ["Get baseline 1"]),
    "reverted": ("It is wrong on long prompts.", ["Reopen it"], ["Reopen it"], [SIGN_IN]),
    "rejected": ("Too much to keep up.", ["Reopen it"], ["Reopen it"], [SIGN_IN]),
    "withdrawn": ("The engine has it now.", ["Reopen it"], ["Reopen it"], [SIGN_IN]),
    "replaced": ("Failed at parity.", *[["Open revision 2", "See what changed"]] * 3),
}  # fmt: skip


@pytest.fixture
def states(user, settings):
    settings.ALLOW_SELF_REVIEW = False
    return States(user, person("reviewer"))


def section(page, name):
    return re.search(rf'<section id="{name}".*?</section>', page, re.DOTALL)[0]


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


@pytest.mark.parametrize("state", EXPECTED)
def test_each_reader_is_told_why_and_what_to_do_next(state, states, client):
    url, (why, *buttons) = getattr(states, state)().get_absolute_url(), EXPECTED[state]
    for reader, labels in zip((browser(states.author), browser(states.reviewer), client), buttons, strict=True):
        page = reader.get(url).text
        assert why in words(section(page, "answer"))
        assert re.findall(r'<(?:a class="button|button form)[^>]*>([^<]+)', section(page, "box")) == labels
        for anchor in re.findall(r'(?:href="#|form=")([^"]+)', page):
            assert f'id="{anchor}"' in page
        assert not re.search(r"\b(rungs?|ladder|the head)\b", words(page.partition('<div id="claim"')[0]))


@pytest.mark.parametrize(
    ("state", "specifics"),
    [
        ("not_built", "kernel.c:10:9: error: expected ';'"),
        ("wrong", "y[1, 7] is 2.251121, expected 0.04182129 ± 8.4e-06, in the case hidden norm (tokens=2, hidden=64"),
    ],
)
def test_an_older_failure_gives_its_line_or_value_wherever_it_is_shown(state, specifics, states, client):
    revision = getattr(states, state)()
    Revision.objects.update(headline="")
    migrated.send(None)
    assert specifics in words(section(client.get(revision.get_absolute_url()).text, "answer"))
    assert specifics in words(client.get("/?state=all").text)
    assert specifics in exported(client, "/")[0]["failure"]
    assert specifics in revision.rejection.conclusion
    assert specifics in client.get(f"/reviews/{revision.review_id}/export.md").text.split("\n\n")[2].replace("\\", "")


def test_a_gain_within_noise_is_called_that(states, client, settings):
    noisy, clear = states.noisy(), states.eligible()
    Revision.objects.update(gain_low=None, gain_high=None)
    migrated.send(None)
    for revision, is_noise in ((noisy, True), (clear, False)):
        page, review = client.get(revision.get_absolute_url()).text, revision.review_id
        assert ("Served gain needs 1.030× Within noise" in words(section(page, "figures"))) == is_noise
        assert ("| within noise: 1.010×" in client.get(f"/reviews/{review}/export.md").text) == is_noise
        assert program().get(f"reviews/{review}").json()["latest"]["is_within_noise"] == is_noise
    assert re.findall(r"Served</dt><dd>([^<]+)", client.get("/?state=all").text) == ["1.200×", "Within noise"]


def test_the_badge_of_a_refactor_that_changes_nothing_shows_no_gain(states, client):
    passed = served(1.0, noise=0.002).workloads[0].model_copy(update={"must_exceed": 0.98})
    revision = states.ending_with(served(1.2).model_copy(update={"workloads": [passed]}))
    assert "eligible within noise of tiny-cpu@0" in client.get(f"/reviews/{revision.review_id}/badge.svg").text


def test_a_latency_has_changed_only_if_it_is_past_the_noise(revision):
    def blocks(first_token, per_token):
        jitters = (0.99, 1, 1.01)
        return [
            Latencies(seconds=1, tokens=8, first_token=[first_token * by], per_token=[per_token * by]) for by in jitters
        ]

    bars = {"first_token": 1, "per_token": 1}
    replay = Replay(label="traffic", bars=bars, head=blocks(0.1, 0.02), candidate=blocks(0.101, 0.01))
    record = served(1.2).model_copy(update={"replay": replay})
    changes = {row[0]: row[3] for row in serving(record, revision.manifest, revision.target).tables[1].rows}
    assert changes["Time to the first token, p90, ms"] == "within noise"
    assert changes["Time per output token, p90, ms"] == "-50.0%"


def test_a_reverted_review_says_so_everywhere_until_it_is_reopened(states, client):
    kept, review = states.accepted().review, states.reverted().review
    author, api = browser(states.author), program()
    assert f"#{review.pk} · reverted ·" in client.get(review.get_absolute_url()).text
    assert f"#{kept.pk} · accepted ·" in client.get(kept.get_absolute_url()).text
    for state, listed in (("reverted", review), ("accepted", kept)):
        assert [each for each, _ in client.get("/", {"state": state}).context["rows"]] == [listed]
        assert [(row["review"], row["state"]) for row in exported(client, "/", state=state)] == [
            (str(listed.pk), state)
        ]
    assert '<span class="meta">Reverted</span>' in author.get("/").text
    assert "reverted" in client.get(f"/reviews/{review.pk}/badge.svg").text
    assert (
        "**Reverted** by reviewer. It is wrong on long prompts." in client.get(f"/reviews/{review.pk}/export.md").text
    )
    listed = api.get("reviews?state=accepted").json()["results"]
    assert [(each["state"], each["is_reverted"]) for each in listed] == [("accepted", True), ("accepted", False)]
    assert [each["id"] for each in api.get("reviews?is_reverted=true").json()["results"]] == [review.pk]

    workflow.reopen(review, states.author)
    reopened = api.get(f"reviews/{review.pk}").json()
    assert (reopened["state"], reopened["is_reverted"]) == ("open", False)
    assert api.get(f"reviews/{review.pk}/revisions/1").json()["is_reverted"]
    assert "cannot be accepted again" in section(author.get(review.get_absolute_url()).text, "box")
