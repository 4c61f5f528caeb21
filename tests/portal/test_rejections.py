import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from portal import workflow
from portal.overview.models import Figures
from portal.people.roles import Role
from portal.rejections import services
from portal.rejections.models import Cause, Rejection
from portal.rejections.queries import lacking_a_conclusion
from portal.search.queries import search
from portal.workflow.errors import Forbidden, NotAllowed
from runner.results.evidence import Status, WorkloadRun
from runner.results.verdict import score
from runner.system.errors import Failure
from tests.evidence import ladder_records, ratio, record, served
from tests.kernels import example
from tests.portal.past_reviews import elsewhere, exported, person, run_with
from tests.portal.test_pages import text


def timed(speedup, removal, **fields):
    return record(
        "microbenchmark", Status.FAIL, operator_seconds=ratio(speedup), removal_seconds=ratio(removal), **fields
    )


@pytest.fixture
def rejection(revision, run):
    run("numerics")
    return Rejection.objects.get(revision=revision)


@pytest.fixture
def found(client, user, run):
    failed = workflow.submit(example("rms_norm/c-eps-outside-root"), user)
    run("numerics")
    workflow.revise(failed.review, example("rms_norm/c"), user)  # The rejected revision is kept.
    run()
    concluded = workflow.submit(example("silu_mul/c"), user)
    workflow.reject(concluded, user, "The share is 100% too small to matter.")
    names = {failed: "failed", concluded: "concluded"}
    return lambda **query: [
        names[hit.document.rejection.revision] for hit in client.get("/rejections/", query).context["page"]
    ]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, ["concluded", "failed"]),
        ({"q": "RMSNorm"}, ["failed"]),
        ({"q": "rms norm numerics"}, ["failed"]),
        ({"q": "SwiGLU"}, ["concluded"]),
        ({"q": "matter SMALL?"}, ["concluded"]),
        ({"q": '"too small"'}, ["concluded"]),
        ({"q": '"small too"'}, []),
        ({"q": '"'}, ["concluded", "failed"]),
        ({"q": "tl.dot( * AND \0"}, []),
        ({"operator": "silu_mul"}, ["concluded"]),
        ({"conclusion": "lacking"}, ["failed"]),
    ],
    ids=str,
)
def test_rejections_are_found_by_their_words_and_filters(found, query, expected):
    assert found(**query) == expected


def test_a_failure_is_drafted_from_its_evidence(revision, runner, client):
    failure = Failure(problem="Off by 3%.", case="tiny values", expected="0.5", got="0.485", detail="lane 17 differs")
    run_with(runner, "cpu", record("numerics", Status.FAIL, summary="Off by 3%.", failure=failure))
    [drafted] = lacking_a_conclusion()
    assert (drafted.cause, drafted.rung, drafted.retry_when) == (Cause.WRONG, "numerics", "It is right on tiny values.")
    assert "on a made-up device. Off by 3%. Expected 0.5, and got 0.485, in the case tiny" in drafted.conclusion
    assert [hit.document.rejection for hit in search('"lane 17"')] == [drafted]
    assert "The portal drafted this" in text(client, revision.get_absolute_url())


GUARD = score([WorkloadRun(label="long prompts", is_guard=True, must_exceed=0.98, seconds=ratio(0.9))])


@pytest.mark.parametrize(
    ("last", "cause", "retry"),
    [
        (record("build", Status.FAIL), Cause.BUILD, "compiles"),
        (record("microbenchmark", Status.FAIL, calls_left=9), Cause.SHAPE_NOT_SERVED, "envelope"),
        (timed(0.8, 1.25), Cause.SLOWER, "This one ran at 0.80×"),
        (timed(1.02, 1.25), Cause.SMALL_SPEEDUP, "more than 1.17×"),
        (timed(3, 1.005), Cause.SMALL_SHARE, "more than 4.4% of the time"),
        (served(1.0).model_copy(update={"host_busy": 0.99}), Cause.HOST_BOUND, "CUDA graphs"),
        (record("serving", **dict(GUARD)), Cause.GUARD, "no slower on long prompts"),
        (record("serving", Status.FAIL), Cause.IN_THE_MODEL, "fidelity"),
    ],
    ids=lambda value: value.name if isinstance(value, Cause) else "",
)
def test_the_cause_and_the_condition_to_retry_follow_the_figures(revision, runner, last, cause, retry):
    if last.removal_seconds:  # A call alone takes what its removal frees, so nothing is overlapped.
        seconds, freed = last.operator_seconds, last.removal_seconds.head[0] - 1
        scaled = {
            side: [each * freed / seconds.head[0] / 2 for each in getattr(seconds, side)] for side in ("head", "other")
        }
        last = last.model_copy(update={"operator_seconds": type(seconds)(**scaled)})
    drafted = run_with(runner, "cpu", last).rejection
    assert drafted.cause == cause
    assert retry in drafted.retry_when


def test_a_pass_is_no_rejection(revision, run):
    run()
    assert services.draft(revision) is None


def test_confirming_a_draft_takes_it_off_the_list(signed_in, rejection, user):
    assert "1 rejection lacks a conclusion" in text(signed_in, "/rejections/")
    signed_in.post(f"/rejections/{rejection.pk}/conclude/", {"confirm": ""})
    assert Rejection.objects.get(concluded_by=user).conclusion == rejection.conclusion
    assert not signed_in.get("/rejections/?conclusion=lacking").context["page"]


def test_what_a_person_wrote_is_searchable_and_outlasts_another_draft(rejection, user):
    services.conclude(rejection, user, conclusion="Denormals were flushed.", cause=Cause.OTHER)
    again = services.draft(rejection.revision)
    assert (again.conclusion, again.cause, again.rung) == ("Denormals were flushed.", Cause.OTHER, "numerics")
    assert [hit.document.rejection for hit in search("denormal", None) if hit.document.rejection] == [rejection]


def test_only_reviewers_and_the_author_conclude_and_a_reviewer_has_the_last_word(django_user_model, run, client):
    reader, author, reviewer = (
        person(django_user_model, role) for role in (Role.READER, Role.SUBMITTER, Role.REVIEWER)
    )
    revision = workflow.submit(example("rms_norm/c"), author)
    run("parity")
    client.force_login(reader)
    assert client.post(f"/rejections/{revision.rejection.pk}/conclude/", {"confirm": ""}).status_code == 403
    assert client.get("/rejections/new/").status_code == 403
    services.conclude(revision.rejection, author, conclusion="Mine.")
    services.conclude(revision.rejection, reviewer, conclusion="Theirs.")
    with pytest.raises(Forbidden):
        services.conclude(revision.rejection, author, conclusion="Mine again.")


def test_a_reviewers_rejection_is_concluded_and_a_reopening_sets_it_aside(revision, user):
    with pytest.raises(NotAllowed, match="cause is one of"):
        workflow.reject(revision, user, "No.", cause="whim")
    workflow.reject(revision, user, "Too much code.", cause="upkeep", retry_when="It is shorter.")
    assert Rejection.objects.values_list("cause", "conclusion", "retry_when", "concluded_by", "stands").get() == (
        "upkeep", "Too much code.", "It is shorter.", user.pk, True
    )  # fmt: skip
    workflow.reopen(revision.review, user)
    assert not Rejection.objects.get().stands


@pytest.mark.parametrize(
    "wrong",
    [
        {"link": "javascript:alert(1)"},
        {"link": "ftp://example.org/a"},
        {"link": ""},
        {"conclusion": "\0"},
        {"date": "2999-01-01"},
    ],
)
def test_one_from_elsewhere_needs_a_link_and_a_conclusion(signed_in, wrong):
    values = {
        "title": "<i>Fused</i>",
        "link": "https://example.org/1",
        "operator": "rope",
        "cause": "slower",
        "conclusion": "No.",
    }
    refused = signed_in.post("/rejections/new/", values | wrong)
    assert (refused.status_code, list(refused.context["form"].errors)) == (400, list(wrong))
    page = signed_in.post("/rejections/new/", values, follow=True).text
    assert "&lt;i&gt;Fused" in page
    assert 'href="https://example.org/1"' in page


def test_an_export_holds_no_formula(client, user):
    elsewhere(user, "=1+1", conclusion='@SUM(A1);"=2"\nnext', retry_when="-3", model="+x")
    [row] = exported(client, "/rejections/")
    assert [row[key] for key in ("title", "conclusion", "retry_when", "model")] == [
        "'=1+1",
        '\'@SUM(A1);"=2"\nnext',
        "'-3",
        "'+x",
    ]


@pytest.mark.django_db(transaction=True)
def test_the_rejections_of_a_released_database_get_their_rows(user):
    released, executor = [("reviews", "0001_initial"), ("jobs", "0001_initial")], MigrationExecutor(connection)
    executor.migrate([("targets", None), *released])
    apps, kernel = executor.loader.project_state(released).apps, example("rms_norm/c")

    def add(model, **values):
        return apps.get_model(model).objects.create(**values)

    try:
        stored, runner = add("reviews.Submission", digest=kernel.digest, files=dict(kernel.files)), add("jobs.Runner")
        for state, verdict, stops_at in (("open", "rejected", "parity"), ("rejected", "eligible", None)):
            review = add("reviews.Review", operator="rms_norm", author_id=user.pk, state=state)
            revision = add(
                "reviews.Revision", review=review, number=1, submission=stored, target_name="tiny-cpu", verdict=verdict
            )
            job = add("jobs.Job", revision=revision, head="tiny-cpu@0", hardware="cpu", state="done")
            attempt = add("jobs.Attempt", job=job, runner=runner, state="done", lease_until=timezone.now())
            for each in ladder_records(stops_at, submission=kernel.digest):
                add("jobs.Evidence", attempt=attempt, rung=each.rung, data=each.model_dump(mode="json"))
        add("reviews.Decision", revision=revision, reviewer_id=user.pk, outcome="rejected", conclusion="Unreadable.")
    finally:
        call_command("migrate", verbosity=0)
    call_command("migrate", verbosity=0)

    by_ladder, by_reviewer = Rejection.objects.order_by("pk")
    assert (by_ladder.rung, by_ladder.is_draft) == ("parity", True)
    assert (by_reviewer.conclusion, by_reviewer.concluded_by) == ("Unreadable.", user)
    assert next(iter(search("unreadable"))).document.rejection == by_reviewer
    assert Figures.objects.get(was_served=True).revision_id == revision.pk
