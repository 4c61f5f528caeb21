import pytest

from portal import workflow
from portal.operators import shares
from portal.overview import home, insights
from runner.results.evidence import Status
from tests.evidence import ratio, record
from tests.kernels import example
from tests.portal.past_reviews import ON_A_GPU, elsewhere, exported, run_with
from tests.portal.reviewing import claim
from tests.portal.test_operator_pages import surveyed
from tests.portal.test_pages import text


def todo(user):
    return [task.todo for task in home.waiting_for(user)]


def test_visitors_get_the_list_and_people_their_home_above_it(client, revision, user, runner):
    assert "Needs you" not in text(client, "/")
    assert revision.title in text(client, "/")
    client.force_login(user)
    assert "0 running, 1 queued" in text(client, "/")
    claim(runner, "cpu")
    page = text(client, "/")
    assert "1 running, 0 queued" in page
    assert f'Runs <a href="{revision.get_absolute_url()}">' in page


def test_home_shows_what_needs_me_and_then_where_the_headroom_is(client, revision, user, run, runner):
    client.force_login(user)
    assert "Nothing is measured yet" in text(client, "/")
    run("numerics")
    surveyed(runner, "tiny-cpu@0")
    page = text(client, "/")
    order = ("Needs you", "Confirm the drafted conclusion", "Where the headroom is", "1.176×", "Latest reviews")
    assert sorted(order, key=page.index) == list(order)
    assert "target=tiny-cpu&amp;share=0.2" in page

    surveyed(runner, "qwen3-8b-h100@0")
    assert [share.head.name for share in shares.most_headroom(6)] == ["qwen3-8b-h100@0"]
    assert "Needs you" not in text(client, "/?state=all")


def test_what_waits_follows_the_review(revision, user, run, django_user_model):
    asked, other = (django_user_model.objects.create_user(name) for name in ("asked", "other"))
    workflow.add_reviewer(revision.review, user, asked)
    assert (todo(user), todo(asked), todo(other)) == ([], ["Your review was asked for"], [])
    run()
    assert (todo(user), todo(asked), todo(other)) == ([], ["Eligible: review and decide"], [])
    workflow.revise(revision.review, example("rms_norm/c-eps-outside-root"), user)
    run("numerics")
    assert (todo(user), todo(asked)) == (["Confirm the drafted conclusion"], [])


def test_insights_say_when_there_is_nothing(client):
    page = text(client, "/insights/")
    assert "No claim of a speedup has been timed yet" in page
    assert "no time was saved" in page


def test_claims_that_were_never_served_are_plotted_too(revision, user, run, runner, client):
    run()
    workflow.submit(example("rms_norm/c"), user)
    run_with(
        runner, "cpu", record("microbenchmark", Status.FAIL, operator_seconds=ratio(2), removal_seconds=ratio(1.02))
    )
    rows = exported(client, "/insights/")
    assert [(round(float(row["measured"]), 2), row["was_served"]) for row in rows] == [(1.01, "False"), (1.2, "True")]
    assert float(rows[0]["claimed"]) == pytest.approx(revision.claimed_ceiling)
    lower, higher = client.get("/insights/").context["scatter"].marks
    assert (lower.x == higher.x, lower.y > higher.y) == (True, True)
    assert exported(client, "/insights/", operator="rope") == exported(client, "/insights/", until="2020-01-01") == []


def test_rejections_are_counted_by_rung_and_cause(revision, run, user, client):
    run("parity")
    elsewhere(user, "One", cause="wrong")
    assert [list(row.values()) for row in exported(client, "/insights/", table="rejections")] == [
        ["", "wrong", "1"],
        ["parity", "wrong", "1"],
    ]
    assert [(each.key, each.count) for each in client.get("/insights/").context["by_cause"]] == [("wrong", 2)]


def test_saved_time_is_estimated_only_from_a_whole_climb_on_the_gpu(user, run, client):
    """Each made-up rung takes a second."""
    workflow.submit(example(ON_A_GPU), user)
    run("parity", hardware="cpu")
    workflow.submit(example("rms_norm/c"), user)
    run("parity")
    assert [(each.rejections, each.used, each.saved) for each in insights.gpu_time_saved()] == [(1, 0, None)]
    assert "nothing to base an estimate on" in text(client, "/insights/")

    workflow.submit(example(ON_A_GPU, ("256, 1", "128, 1")), user)
    run(hardware="h100")
    assert "About 11 s" in text(client, "/insights/")
    assert exported(client, "/insights/", table="savings")[0]["gpu_seconds_saved"] == "11.0"


def test_reviews_are_exported(client, revision):
    [row] = exported(client, "/")
    assert (row["title"], row["operator"], row["state"]) == (revision.title, "rms_norm", "open")
    assert (row["revision"], row["verdict"]) == ("1", "incomplete")
    assert exported(client, "/", state="accepted") == []
