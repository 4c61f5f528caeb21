import pytest

from portal import workflow
from portal.workflow import jobs
from tests.evidence import ladder_records
from tests.kernels import example
from tests.portal.reviewing import claim, report
from tests.runners import runner_headers


@pytest.fixture(autouse=True)
def _database(db, own_services, settings):
    settings.ALLOW_SELF_REVIEW = True  # Most tests have one person. Those about the rule turn it off.


@pytest.fixture
def user(django_user_model):
    return django_user_model.objects.create_user("author")


@pytest.fixture
def signed_in(client, user):
    client.force_login(user)
    return client


@pytest.fixture
def revision(user):
    return workflow.submit(example("rms_norm/c"), user)


@pytest.fixture
def runner():
    return jobs.register("tester")[0]


@pytest.fixture
def api(client):
    tokens = {name: jobs.register(name)[1] for name in ("one", "two")} | {"nobody": ""}

    def post(path, body, by="one"):
        body = body if isinstance(body, dict) else body.model_dump_json()
        headers = runner_headers(tokens[by])
        return client.post(f"/api/runner/{path}", body, content_type="application/json", headers=headers)

    return post


@pytest.fixture
def run(runner):
    """Take the next job and report made-up evidence on it."""

    def run(stops_at=None, hardware="cpu", **options):
        attempt = claim(runner, hardware)
        revision = attempt.job.revision
        about = {"submission": revision.submission_id, "target": revision.target.name, "hardware": hardware}
        report(attempt, ladder_records(stops_at, head=attempt.job.head, **about, **options))
        revision.refresh_from_db()
        return attempt

    return run
