"""Which runner gets which job, in what order, and what the pages say of it."""

import errno
import json
import logging
import secrets
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from unittest.mock import Mock

import httpx
import psycopg
import pytest
from django.db import OperationalError, connection
from django.db.models import F
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from portal import workflow
from portal.jobs import fair_queue
from portal.jobs.forecast import Forecast
from portal.jobs.models import Attempt, Evidence, Job, Runner
from portal.jobs.queries import progress_of
from portal.overview.models import Figures
from portal.people import tokens
from portal.reviews.heads import current_head
from portal.workflow import jobs, targets
from runner.ladder.rungs import RUNGS, TIMED_RUNGS
from runner.system import logs
from runner.worker import broker, protocol
from runner.worker.client import PortalClient, WrongVersion
from runner.worker.protocol import NVCC, TIMING
from tests.commands import command
from tests.evidence import ladder_records, record, survey
from tests.kernels import example
from tests.people import person, program
from tests.portal.reviewing import kinds
from tests.portal.test_pages import text
from tests.runners import new_claim


def bearer(user):
    return {"Authorization": f"Bearer {tokens.create(user, 'test')[1]}"}


def online(name, *hardware, **options):
    runner = jobs.register(name)[0]
    jobs.check_in(runner, new_claim(*hardware, **options))
    return runner


def submit(author, name="rms_norm/c"):
    return workflow.submit(example(name, files={"note.py": f"NUMBER = {secrets.randbits(32)}"}), author)


def finish(attempt, stops_at=None):
    """As a runner does: until the portal says that the job is over."""
    job = attempt.job
    about = {"submission": job.revision.submission_id, "target": job.target_name, "hardware": job.hardware}
    for each in ladder_records(stops_at, head=job.head, **about):
        if each.rung in job.rungs:
            jobs.record(attempt, each)
    return job


def drain(runner, stops_at=None):
    while attempt := jobs.assign(runner, new_claim()):
        yield finish(attempt, stops_at)


@pytest.mark.parametrize("lacking", ["language:cuda", NVCC])
def test_a_job_goes_only_to_a_runner_that_offers_all_it_needs(client, user, runner, lacking):
    revision = submit(user, "rms_norm/cuda")
    finish(jobs.assign(runner, new_claim(without=[NVCC])), None)  # Its check on a CPU needs no compiler.
    assert jobs.assign(runner, new_claim("h100", without=[lacking])) is None
    for path in ("/runners/", revision.get_absolute_url()):
        assert f"No runner fits.</b> None that is online offers <code>{lacking}</code>" in text(client, path)
    result = program().get("reviews/1/revisions/1").json()
    [wait] = result["waiting"]
    assert (result["run"], wait["hardware"], wait["lacks"]) == ("waits_for_gpu", "h100", [lacking])
    assert wait["reason"] == f"No runner fits. None that is online offers {lacking}."
    online("equipped", "h100")
    [wait] = program().get("reviews/1/revisions/1").json()["waiting"]
    assert (wait["reason"], wait["lacks"], wait["position"]) == ("Number 1 in the h100 queue.", [], 1)
    assert "No runner fits" not in text(client, "/runners/")
    assert program().get("reviews/1/revisions/1").json()["run"] == "queued"
    assert jobs.assign(runner, new_claim("h100")).job.revision == revision


def test_a_job_that_nobody_fits_holds_up_no_other(user, runner, monkeypatch):
    monkeypatch.setattr("portal.jobs.routing._PAGE", 2)
    for _ in range(5):
        submit(user)
    last = submit(user, "rms_norm/triton")
    assert jobs.assign(runner, new_claim(without=["language:c"])).job.revision == last


def test_the_kernels_of_the_head_count_among_the_needs(revision, user, runner):
    job = finish(jobs.assign(runner, new_claim()))
    head = current_head(revision.target)
    targets.seat(head, job.revision, progress_of(revision).comparison.gain, user)
    assert Job.objects.get(state="queued").revision is None  # The survey of the new head.
    assert jobs.assign(runner, new_claim(without=["language:c"])) is None
    assert jobs.assign(runner, new_claim()).job.head == "tiny-cpu@1"


@pytest.mark.parametrize(("version", "older"), [(None, "runner"), ("x", "runner"), ("2", "runner"), ("99", "portal")])
def test_a_runner_of_another_protocol_version_is_told_what_to_upgrade(client, revision, version, older):
    runner, token = jobs.register("other")
    attempt = jobs.assign(runner, new_claim())  # It began this job before the portal was upgraded.
    headers = {"Authorization": f"Bearer {token}"} | ({protocol.VERSION_HEADER: version} if version else {})
    for path in (f"attempts/{attempt.pk}/heartbeat", "register", "claim", "release"):
        response = client.post(f"/api/runner/{path}", {"hardware": ["cpu"]}, "application/json", headers=headers)
        assert (response.status_code, f"Upgrade the {older} to" in response.json()["error"]) == (426, True)
    assert (Attempt.objects.get().state, Job.objects.get().state) == ("interrupted", "queued")
    assert f"Upgrade the {older} to" in text(client, "/runners/")
    assert jobs.assign(runner, new_claim()).job.revision == revision
    assert "Upgrade" not in text(client, "/runners/")


def test_a_runner_stops_at_a_portal_that_names_no_protocol_version():
    portal = PortalClient("http://127.0.0.1", "token")
    welcome = httpx.Response(200, json={"name": "new", "queue": "runner-1"})
    portal._http._transport = httpx.MockTransport(lambda _: welcome)
    with pytest.raises(WrongVersion, match=r"the portal 1\. Upgrade the portal"):
        portal.register(new_claim())


def test_a_claim_needs_a_ticket(api, revision):
    assert api("claim", new_claim().model_dump() | {"ticket": ""}).status_code == 400


def test_checks_go_before_timing_and_the_two_halves_make_one_result(user, runner):
    first, second = submit(user, "rms_norm/triton"), submit(person("other"), "rms_norm/triton")
    ran = [finish(attempt) for attempt in iter(lambda: jobs.assign(runner, new_claim("cpu", "h100")), None)]
    checks = RUNGS[: -len(TIMED_RUNGS)]
    expected = [(first, checks), (second, checks), (first, TIMED_RUNGS), (second, TIMED_RUNGS)]
    assert [(job.revision, job.rungs) for job in ran] == expected
    assert (progress_of(first).verdict, kinds(first.review)) == ("eligible", ["submitted", "run_finished"])
    assert Figures.objects.get(revision=first).climb_seconds == len(RUNGS)


def test_a_runner_for_checks_is_told_to_stop_and_leaves_the_timing(api, revision, runner):
    attempt = api("claim", new_claim(without=[TIMING])).json()["attempt"]
    checks = ladder_records(submission=revision.submission_id)[:8]
    answers = [api(f"attempts/{attempt}/evidence", each).status_code for each in [*checks, checks[-1]]]
    assert answers == [204] * 7 + [205, 205]
    assert api("claim", new_claim(without=[TIMING])).status_code == 204
    assert (progress_of(revision).verdict, progress_of(revision).activity) == ("incomplete", "Queued")
    assert [job.rungs for job in drain(runner)] == [TIMED_RUNGS]


def test_with_nobody_waiting_a_climb_is_one_job(revision, runner):
    assert [job.rungs for job in drain(runner)] == [RUNGS]


def test_a_flood_delays_others_by_one_job_and_starves_nobody_s_timing(user, runner, monkeypatch):
    monkeypatch.setattr(fair_queue, "EXPRESS_AN_HOUR", 3)
    for _ in range(12):
        submit(user)
    running, theirs = jobs.assign(runner, new_claim()), submit(person("other"))
    finish(running, "parity")
    order = [job.revision for job in drain(runner)]
    checked, timed = (index for index, revision in enumerate(order) if revision == theirs)
    assert checked == 1
    assert timed <= 5  # After the flood's express jobs, and two more of its own.
    assert len(order) > 20


def test_a_trickle_from_others_does_not_starve_a_flood(user, runner, monkeypatch):
    monkeypatch.setattr(fair_queue, "EXPRESS_AN_HOUR", 0)
    flood, served = [submit(user) for _ in range(3)], []
    for name in ("one", "two"):
        submit(person(name))
    for _ in range(12):
        served.append(finish(jobs.assign(runner, new_claim()), "parity").revision)
        if served[-1].author != user:
            submit(served[-1].author)
    assert set(flood) <= set(served)


def test_a_claim_whose_answer_was_lost_gets_the_same_attempt(api, revision):
    message = new_claim()
    assert api("claim", message).json() == api("claim", message).json()
    assert Attempt.objects.get().state == "running"


def test_a_second_process_with_the_same_token_takes_nothing_from_the_first(api, revision):
    api("claim", new_claim())
    second = new_claim()
    assert "Another process" in api("claim", second).json()["error"]
    api("release", {"ticket": second.ticket, "is_leaving": True})
    assert Attempt.objects.get().state == "running"
    Attempt.objects.update(lease_until=F("lease_until") - timedelta(seconds=10))  # The first has died.
    assert api("claim", new_claim()).json()["attempt"] == 2


@pytest.mark.parametrize("ending", ["another's", "expired", "handed back", "crashed", "cancelled", "revoked"])
def test_a_runner_writes_only_to_the_job_that_it_holds(api, revision, user, ending):
    message = new_claim()
    attempt = api("claim", message).json()["attempt"]
    match ending:
        case "expired":
            Attempt.objects.update(lease_until=timezone.now() - timedelta(seconds=1))
            jobs.sweep()
        case "handed back" | "crashed":
            api("release", {"ticket": message.ticket, "cause": "leaving" if ending == "handed back" else "exited"})
        case "cancelled":
            workflow.cancel_runs(revision, user)
        case "revoked":
            command("remove_runner", "one")
        case _:
            for cause in protocol.Cause:
                api("release", {"ticket": message.ticket, "cause": cause}, by="two")
    before = list(Attempt.objects.values())
    writes = {
        "heartbeat": {"doing": "something"},
        "evidence": record("manifest", submission=revision.submission_id),
        "survey": survey("tiny-cpu@0"),
    }
    by, refusal = {"another's": ("two", 404), "revoked": ("one", 401)}.get(ending, ("one", 409))
    assert {api(f"attempts/{attempt}/{path}", body, by).status_code for path, body in writes.items()} == {refusal}
    assert (list(Attempt.objects.values()), Evidence.objects.count()) == (before, 0)
    expected = {"handed back": "interrupted", "revoked": "interrupted", "crashed": "lost", "cancelled": "cancelled"}
    assert before[0]["state"] == (expected | {"expired": "lost"}).get(ending, "running")


def test_neither_kind_of_token_does_for_the_other(client, admin_user, runner):
    personal = bearer(admin_user)
    assert (
        client.post("/api/runner/claim", new_claim().model_dump(), "application/json", headers=personal).status_code
        == 401
    )
    theirs = {"Authorization": f"Bearer {jobs.register('far')[1]}"}
    assert client.post("/api/v1/reviews", {}, "application/json", headers=theirs).status_code == 401
    assert "There are: far, tester" in command("remove_runner", "near", status=1)


def test_what_a_runner_says_of_itself_stays_text(api, client):
    assert api("register", new_claim(machine={"gpu": "<b>\x00"}, problem="<i>")).json()["name"] == "one"
    page = client.get("/runners/").text
    assert ("&lt;b&gt;\ufffd" in page, "&lt;i&gt;" in page, "Paused" in page) == (True, True, True)
    assert api("register", {"hardware": ["cpu\x00"]}).status_code == 400


def test_a_runner_with_a_problem_gets_no_job(revision, runner):
    assert jobs.assign(runner, new_claim(problem="The runner's disk is full.")) is None


def test_one_idle_runner_that_fits_is_sent_a_job_s_task(user):
    runners = [online("unfit", without=["language:c"]), online("gpu", "cpu", "h100"), online("plain"), online("gone")]
    jobs.leave(runners[-1])
    with broker.connect().connection() as link:
        for runner in runners:
            link.default_channel.queue_purge(runner.queue)
        submit(user)
        jobs.sweep()
        jobs.sweep()
        assert [link.default_channel.queue_declare(each.queue).message_count for each in runners] == [0, 0, 1, 0]


def test_waits_are_estimated_from_recent_jobs(client, user, runner):
    first, *_, last = [submit(user) for _ in range(5)]
    attempt = jobs.assign(runner, new_claim())
    assert "No estimate of its start yet" in text(client, last.get_absolute_url())
    finish(attempt, "parity")
    Attempt.objects.update(started_at=F("ended_at") - timedelta(minutes=10))
    jobs.assign(runner, new_claim())
    Attempt.objects.filter(state="running").update(started_at=timezone.now() - timedelta(minutes=4))
    assert [round(place.seconds / 60) for place in Forecast().places("cpu")] == [6, 16, 26]
    online("second")
    assert [round(place.seconds / 60) for place in Forecast().places("cpu")] == [0, 6, 10]
    page = text(client, last.get_absolute_url())
    assert ("Number 3 in" in page, "in about 10 min" in page) == (True, True)
    assert "queue</a>" not in text(client, first.get_absolute_url())


def test_a_silent_runner_is_offline_and_heartbeats_keep_a_busy_one_online(api, client, user):
    submit(user), submit(user)
    attempt = api("claim", new_claim()).json()["attempt"]
    Runner.objects.update(seen_at=F("seen_at") - timedelta(minutes=1))
    assert "None that is online offers <code>hardware:cpu</code>" in text(client, "/runners/")
    api(f"attempts/{attempt}/heartbeat", {"doing": "block 5 of 8"})
    page = text(client, "/runners/")
    assert ("1 of 2 online" in page, "block 5 of 8" in page, "No runner fits" in page) == (True, True, False)


def test_metrics_count_the_fleet_and_follow_the_portal_s_privacy(client, user, runner, settings):
    submit(user), submit(user, "rms_norm/triton")
    finish(jobs.assign(runner, new_claim()), "parity")
    client.get("/reviews/1/")
    families = text_string_to_metric_families(client.get("/metrics").text)
    found = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert found["headroom_runners", "idle"] == found["headroom_attempts_total", "done"] == 1
    assert found["headroom_jobs", "h100", "queued"] == found["headroom_unfit_jobs", "h100"] == 1
    assert found["headroom_unfit_jobs", "cpu"] == 0
    assert found["headroom_request_seconds_count", "/reviews/<int:pk>/", "200"] >= 1
    settings.IS_PRIVATE = True
    assert client.get("/metrics").status_code == 401
    assert client.get("/metrics", headers=bearer(user)).status_code == 200


def test_a_job_s_life_is_in_the_log_as_json(revision, runner, caplog, django_capture_on_commit_callbacks):
    with caplog.at_level(logging.INFO, "portal"), django_capture_on_commit_callbacks(execute=True):
        finish(jobs.assign(runner, new_claim()), "parity")
    lines = [json.loads(logs.JsonFormatter().format(each)) for each in caplog.records]
    assert [line["message"] for line in lines] == ["Attempt begun", *["Rung judged"] * 11, "Attempt ended"]
    assert {"review": 1, "runner": "tester", "rung": "parity", "status": "fail"}.items() <= lines[4].items()


def as_django_raises(cause):
    error = OperationalError(*cause.args)
    error.__cause__ = cause
    return error


def overfill_sqlite():
    with closing(sqlite3.connect(":memory:")) as database, pytest.raises(sqlite3.OperationalError) as raised:
        database.executescript("PRAGMA max_page_count = 1; CREATE TABLE t (x)")
    return raised.value


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        (as_django_raises(psycopg.errors.DiskFull('could not extend file "base/5/16"')), 507, "disk is full"),
        (as_django_raises(overfill_sqlite()), 507, "disk is full"),
        (OSError(errno.ENOSPC, "No space left on device"), 507, "disk is full"),
        (OperationalError("connection refused"), 503, "cannot reach its database"),
        (KeyError("a secret"), 500, "Its log has the cause"),
    ],
)
def test_a_fault_of_the_machine_is_named_on_the_page(client, monkeypatch, error, status, words):
    monkeypatch.setattr("portal.pages.runners.Forecast", Mock(side_effect=error))
    client.raise_request_exception = False
    response = client.get("/runners/")
    assert (response.status_code, words in response.text, "secret" in response.text) == (status, True, False)


@pytest.mark.skipif(connection.vendor == "sqlite", reason="the tests' SQLite is in memory, and takes one thread")
@pytest.mark.django_db(transaction=True)
def test_runners_that_race_and_repeat_themselves_leave_one_result_a_job(user):
    revisions = [submit(user) for _ in range(12)]

    def twice(function, *arguments):
        def call(_):
            try:
                return function(*arguments)
            finally:
                connection.close()

        with ThreadPoolExecutor(2) as pair:
            return list(pair.map(call, range(2)))

    def work(runner):
        while attempt := twice(jobs.assign, runner, new_claim())[0]:
            for each in ladder_records("parity", submission=attempt.job.revision.submission_id):
                twice(jobs.record, attempt, each)
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [jobs.register(f"runner {number}")[0] for number in range(4)]))
    assert list(Attempt.objects.values_list("state", flat=True)) == ["done"] * 12
    assert {tuple(kinds(revision.review)) for revision in revisions} == {("submitted", "run_finished")}
